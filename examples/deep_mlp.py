"""Train a 20-layer Cone network on digits, and look at what its activations do."""

import torch
from sklearn.datasets import load_digits
from torch import nn

import hyperstrip as hs

torch.manual_seed(0)
pixels, digits = map(torch.as_tensor, load_digits(return_X_y=True))
x = (pixels.float() - 5) / 6
train, test = torch.randperm(len(x)).split(1280)

model = nn.Sequential()
for _ in range(20):
    dense = nn.Linear(64, 64)
    nn.init.orthogonal_(dense.weight)  # with Cone's slope of ±1, gradients keep their length
    nn.init.zeros_(dense.bias)
    model.extend([dense, hs.Cone()])
model.append(nn.Linear(64, 10))

optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
for _ in range(8):
    for rows in train[torch.randperm(len(train))].split(64):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[rows]), digits[rows]).backward()
        optimizer.step()

accuracy = (model(x[test]).argmax(1) == digits[test]).float().mean()
print(hs.diagnose(model, x[train]), f"Test accuracy: {accuracy:.1%}", sep="\n\n")
assert accuracy > 0.85
