"""Images: folders, archives, CIFAR-10 and downloads."""
