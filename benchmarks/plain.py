"""The baseline: the script that a researcher would write for the same recipe.

A Dataset that opens, resizes and augments with PIL, a DataLoader, eager mode, mixed precision on a
GPU, and one seed after another. Only the networks and their losses are seed-audit's.

Usage: plain.py SETTINGS.json. It prints a line of JSON for each trial.
"""

import copy
import csv
import json
import math
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.metrics import f1_score
from torch.utils.data import DataLoader, Dataset, WeightedRandomSampler
from torchvision import transforms

from audit.protocol.models import builder, settings_class, weights_fetcher
from audit.training.contract import Output, Ramp, Setup

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Scans(Dataset):
    def __init__(self, rows, root, size, augment):
        self.rows, self.root = rows, Path(root)
        random = [transforms.RandomHorizontalFlip(), transforms.RandomRotation(10)] if augment else []
        normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        self.transform = transforms.Compose(
            [transforms.Resize((size, size)), *random, transforms.ToTensor(), normalise]
        )

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        name, label = self.rows[index]
        return self.transform(Image.open(self.root / name).convert("RGB")), label


def make_loaders(settings):
    """The loader of each split, and the class weights."""
    with Path(settings["manifest"]).open(newline="") as file:
        table = list(csv.DictReader(file))
    classes = sorted({row["label"] for row in table})
    labels = np.array([classes.index(row["label"]) for row in table if row["split"] == "train"])
    counts, workers, loaders = np.bincount(labels), settings["workers"], {}
    for split in ("train", "val", "cal", "test"):
        rows = [(row["id"], classes.index(row["label"])) for row in table if row["split"] == split]
        loaders[split] = DataLoader(
            Scans(rows, settings["root"], settings["image_size"], augment=split == "train"),
            batch_size=16,
            sampler=WeightedRandomSampler(1 / counts[labels], len(labels)) if split == "train" else None,
            drop_last=split == "train" and len(rows) % 16 == 1,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=DEVICE == "cuda",
        )
    weights = 0.001 / (1 - 0.999**counts)
    return loaders, torch.tensor(weights / weights.mean(), dtype=torch.float32, device=DEVICE)


class Classifier(torch.nn.Module):
    def __init__(self, candidate, image_size, class_weights):
        super().__init__()
        own = settings_class(candidate["model"])(
            **{key: value for key, value in candidate.items() if key != "model"}
        )
        named = {"pretrained": lambda: weights_fetcher()(own), "random": lambda: None}
        weights = named.get(own.weights, lambda: Path(own.weights))()
        setup = Setup(
            len(class_weights), image_size, 4.0, 0.02, weights, lambda name: torch.default_generator
        )
        self.network, self.objective = builder(candidate["model"])(own, setup)
        self.class_weights = class_weights

    def forward(self, images):
        output = self.network(images)
        return output if isinstance(output, Output) else Output(output)

    def loss(self, output, labels):
        with torch.autocast(DEVICE, enabled=False):
            terms = [(1.0, output.logits), *output.auxiliary]
            weights = self.class_weights[labels]
            return output.penalty + sum(
                share * self.objective(z.float(), labels, weights) for share, z in terms
            )

    def start_epoch(self, epoch):
        for name, module in self.named_modules():
            if isinstance(module, Ramp):
                module.set_epoch(epoch)
            elif name == "network.router":
                module.requires_grad_(epoch > 2)

    def optimiser(self, epochs):
        rates, groups = {"backbone": 1e-4, "router": 5e-5}, {}
        for name, parameter in self.network.named_parameters():
            groups.setdefault(rates.get(name.split(".")[0], 3e-4), []).append(parameter)
        adamw = torch.optim.AdamW(
            [{"params": group, "lr": lr} for lr, group in groups.items()], weight_decay=1e-4
        )
        cosine = torch.optim.lr_scheduler.LambdaLR(
            adamw, lambda t: 0.1 + 0.45 * (1 + math.cos(math.pi * t / epochs))
        )
        return adamw, cosine


def macro_f1(batches):
    logits, labels = (torch.cat(parts).cpu() for parts in zip(*batches, strict=True))
    return f1_score(labels, logits.argmax(1), average="macro")


@torch.no_grad()
def evaluate(model, loader):
    model.eval()
    with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
        return macro_f1(
            [(model(images.to(DEVICE, non_blocking=True)).logits, labels) for images, labels in loader]
        )


def train(model, loaders, settings):
    """Leaves the best checkpoint in `model`, and returns the time at the end of each epoch."""
    adamw, cosine = model.optimiser(settings["epochs"])
    best, checkpoint, marks = -1, None, []
    for epoch in range(1, settings["timed_epochs"] + 1):
        model.train()
        model.start_epoch(epoch)
        for images, labels in loaders["train"]:
            images, labels = images.to(DEVICE, non_blocking=True), labels.to(DEVICE, non_blocking=True)
            with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
                loss = model.loss(model(images), labels)
            adamw.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            adamw.step()
        cosine.step()
        if (score := evaluate(model, loaders["val"])) > best + 1e-4:
            best, checkpoint = score, copy.deepcopy(model.state_dict())
        marks.append(time.perf_counter())
    model.load_state_dict(checkpoint)
    return marks


def main(train):
    settings = json.loads(Path(sys.argv[1]).read_text())
    torch.backends.cudnn.benchmark = True
    loaders, class_weights = make_loaders(settings)
    for name, candidate in settings["candidates"].items():
        for seed in range(settings["timed_seeds"]):
            torch.manual_seed(seed)
            model = Classifier(candidate, settings["image_size"], class_weights).to(DEVICE)
            start = time.perf_counter()
            seconds = np.diff([start, *train(model, loaders, settings)]).tolist()
            evaluate(model.to(DEVICE), loaders["cal"])
            print(
                json.dumps(
                    {"candidate": name, "epochs": seconds, "macro_f1": evaluate(model, loaders["test"])}
                )
            )


if __name__ == "__main__":
    main(train)
