"""Put Cone into torchvision's ResNet, train it a step, then save and reload it."""

import tempfile
from pathlib import Path

import torch
from torchvision.models import resnet18

import hyperstrip as hs

torch.manual_seed(0)
images, labels = torch.randn(8, 3, 64, 64), torch.arange(8)


def build():
    return hs.convert(resnet18(num_classes=10), "cone", example=images)


model = build()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
torch.nn.functional.cross_entropy(model(images), labels).backward()
optimizer.step()
print(hs.diagnose(model, images))

# A state_dict holds weights and no activations, so convert before loading one.
with tempfile.TemporaryDirectory() as folder:
    torch.save(model.state_dict(), Path(folder, "weights.pt"))
    reloaded = build()
    reloaded.load_state_dict(torch.load(Path(folder, "weights.pt")))
assert torch.equal(reloaded.eval()(images), model.eval()(images))
