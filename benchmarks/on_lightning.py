"""The baseline of plain.py, with Lightning's Trainer in place of the hand-written loop."""

import copy
import time

import lightning
import plain
from lightning.fabric.plugins.environments import LightningEnvironment


class Module(lightning.LightningModule):
    def __init__(self, model, epochs):
        super().__init__()
        self.model, self.epochs = model, epochs
        self.best, self.checkpoint, self.marks, self.validated = -1, None, [], []

    def configure_optimizers(self):
        adamw, cosine = self.model.optimiser(self.epochs)
        return [adamw], [cosine]

    def on_train_epoch_start(self):
        self.model.start_epoch(self.current_epoch + 1)

    def training_step(self, batch):
        return self.model.loss(self.model(batch[0]), batch[1])

    def validation_step(self, batch):
        self.validated.append((self.model(batch[0]).logits, batch[1]))

    def on_validation_epoch_end(self):
        if (score := plain.macro_f1(self.validated)) > self.best + 1e-4:
            self.best, self.checkpoint = score, copy.deepcopy(self.model.state_dict())
        self.validated.clear()
        self.marks.append(time.perf_counter())


def train(model, loaders, settings):
    module = Module(model, settings["epochs"])
    lightning.Trainer(
        accelerator=plain.DEVICE,
        devices=1,
        max_epochs=settings["timed_epochs"],
        precision="bf16-mixed" if plain.DEVICE == "cuda" else "32-true",
        gradient_clip_val=1.0,
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        # Otherwise Lightning starts MPI, where that is installed, to look for a cluster.
        plugins=[LightningEnvironment()],
    ).fit(module, loaders["train"], loaders["val"])
    model.load_state_dict(module.checkpoint)
    return module.marks


if __name__ == "__main__":
    plain.main(train)
