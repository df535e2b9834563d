"""Classify pictures with a small network: `python shapes.py train`, then `python shapes.py predict`."""

import io
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from PIL import Image
from torch import nn

from keepgate.trainer import current

SIZE = 32
run = current()
device = "cuda" if torch.cuda.is_available() else "cpu"


def pictures(table):
    """Each file is a row, with its bytes in `content`."""
    opened = (Image.open(io.BytesIO(content)) for content in table["content"].to_pylist())
    pixels = bytearray().join(picture.convert("L").resize((SIZE, SIZE)).tobytes() for picture in opened)
    return torch.frombuffer(pixels, dtype=torch.uint8).view(-1, 1, SIZE, SIZE).to(device) / 255


def network(classes):
    if run.config["model"] == "linear":
        return nn.Sequential(nn.Flatten(), nn.Linear(SIZE * SIZE, classes)).to(device)
    layers = [nn.Conv2d(1, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 32, 5), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, classes)).to(device)


def train():
    print("training on", device)
    torch.manual_seed(run.seed)
    table = pq.read_table(run.training)
    labels = table["label"].to_pylist()
    classes = sorted(set(labels))
    inputs, targets = pictures(table), torch.tensor([classes.index(each) for each in labels], device=device)
    model = network(len(classes))
    optimizer = torch.optim.Adam(model.parameters(), run.config["rate"])
    for step in range(1, run.config["batches"] + 1):
        rows = torch.randint(len(inputs), (64,))
        loss = nn.functional.cross_entropy(model(inputs[rows]), targets[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0:
            run.log(step, loss=loss)
    torch.save({"classes": classes, "weights": model.state_dict()}, run.outputs / "model.pt")


@torch.no_grad()
def predict():
    saved = torch.load(run.outputs / "model.pt", map_location=device)
    model = network(len(saved["classes"]))
    model.load_state_dict(saved["weights"])
    chosen = torch.cat([model(batch).argmax(1) for batch in pictures(pq.read_table(run.inputs)).split(1024)])
    pq.write_table(
        pa.table({"prediction": [saved["classes"][each] for each in chosen.tolist()]}), run.predictions
    )


{"train": train, "predict": predict}[sys.argv[1]]()
