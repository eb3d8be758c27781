"""The loss and the detections of a torch model, for each of two usual kinds of output."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

from afcore.errors import InputError
from afmodels.codesign.detection.matching import Detections
from afmodels.codesign.detection.scenes import ABSENT, CENTRE, CLASS, PICTURE_PX, SIZE, STATE

_MOST_DETECTIONS = 32  # in one picture
_LEAST_CELLS = 4
_NAMING_WEIGHT = 2.0  # most misses are objects that were found and given the wrong class
_NORMALISATIONS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.SyncBatchNorm)


class Detector(ABC):
    """A network, with the way to train it and to read it."""

    def __init__(self, network: nn.Module, classes: int) -> None:
        self.network, self.classes = network, classes

    def loss(self, pictures: Tensor, objects: Tensor) -> Tensor:
        """The training loss. The network learns nothing from the batch unless it is training."""
        with _as_input_error():
            loss = self._loss(_own_copy(pictures), objects)
        if not loss.isfinite():
            raise InputError("the model's loss is not finite: try a lower learning rate")
        return loss

    @torch.no_grad()
    def detect(self, pictures: Tensor) -> Detections:
        """The most confident detections in each picture."""
        with _as_input_error():
            return self._detect(_own_copy(pictures))

    @abstractmethod
    def _loss(self, pictures: Tensor, objects: Tensor) -> Tensor: ...

    @abstractmethod
    def _detect(self, pictures: Tensor) -> Detections: ...


class HeatmapDetector(Detector):
    """The network gives logits (n, classes, rows, columns) that an object is centred in a cell."""

    def _loss(self, pictures: Tensor, objects: Tensor) -> Tensor:
        logits = self.network(pictures)
        # Each object is shared among the four nearest cells, so its total is 1 wherever it lies.
        across, down = (
            (1 - (centres[..., None] * cells / PICTURE_PX - 0.5 - torch.arange(cells)).abs()).relu()
            for centres, cells in zip(
                objects[..., CENTRE].unbind(-1), logits.shape[:1:-1], strict=True
            )
        )
        kinds = functional.one_hot(objects[..., CLASS].long(), self.classes)
        kinds = kinds * (objects[..., STATE, None] != ABSENT)
        wanted = torch.einsum("nocy,nox->ncyx", kinds[..., None] * down[:, :, None], across)
        wanted = wanted.clamp(max=1)
        finding = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")
        naming = functional.cross_entropy(logits, wanted, reduction="sum")
        return (finding + _NAMING_WEIGHT * naming) / len(pictures)

    def _detect(self, pictures: Tensor) -> Detections:
        probabilities = self.network(pictures).sigmoid()
        scores, kinds = functional.avg_pool2d(probabilities, 2, 1, divisor_override=1).max(1)
        is_peak = scores == functional.max_pool2d(scores, 3, 1, 1)
        peaks = scores.where(is_peak, -torch.inf).flatten(1)
        best, places = peaks.topk(min(_MOST_DETECTIONS, peaks.shape[1]))
        cell_px = PICTURE_PX / torch.tensor(probabilities.shape[:1:-1])
        corners = torch.stack([places % scores.shape[2], places // scores.shape[2]], -1) + 1
        kinds = kinds.flatten(1).gather(1, places)
        return Detections(corners * cell_px, kinds, best, float(cell_px.max()))


class BoxDetector(Detector):
    """The network follows torchvision's detectors, where label 0 is the background."""

    def _loss(self, pictures: Tensor, objects: Tensor) -> Tensor:
        targets = [_boxes(rows) for rows in objects]
        if self.network.training:
            losses = self.network(list(pictures), targets)
        else:
            with _giving_losses(self.network):
                losses = self.network(list(pictures), targets)
        return torch.stack([loss.sum() for loss in losses.values()]).sum()

    def _detect(self, pictures: Tensor) -> Detections:
        shape = (len(pictures), _MOST_DETECTIONS)
        centres, kinds = torch.zeros(*shape, 2), torch.zeros(shape, dtype=torch.long)
        scores = torch.full(shape, -torch.inf)
        for number, found in enumerate(self.network(list(pictures))):
            best = found["scores"].argsort(descending=True)[:_MOST_DETECTIONS]
            centres[number, : len(best)] = found["boxes"][best].view(-1, 2, 2).mean(1)
            kinds[number, : len(best)] = found["labels"][best] - 1
            scores[number, : len(best)] = found["scores"][best]
        return Detections(centres, kinds, scores, 0.0)


def detector_for(network: nn.Module, classes: int) -> Detector:
    """Tell the network's kind from its output, and refuse one that cannot be co-designed."""
    if not isinstance(network, nn.Module):
        raise InputError(f"the model must be a torch.nn.Module, not a {type(network).__name__}")
    pictures = torch.linspace(0, 1, 6 * PICTURE_PX**2).view(2, 3, PICTURE_PX, PICTURE_PX)
    with _as_input_error(), torch.no_grad():
        output = network.cpu().float().eval()(_own_copy(pictures))
    detector: Detector
    if isinstance(output, list | tuple) and all(isinstance(each, Mapping) for each in output):
        detector = BoxDetector(network, classes)
    elif (
        isinstance(output, Tensor)
        and output.ndim == 4
        and output.shape[:2] == (2, classes)
        and min(output.shape[2:]) >= _LEAST_CELLS
    ):
        detector = HeatmapDetector(network, classes)
    else:
        given = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise InputError(
            f"for pictures {tuple(pictures.shape)} the model must return logits (2, {classes}, "
            f"rows, columns) of at least {_LEAST_CELLS} cells each way, or boxes as torchvision's "
            f"detectors do, not {given}"
        )
    detector.detect(pictures)
    objects = torch.tensor([32.0, 32, 16, 16, 0, ABSENT + 1]).expand(2, 1, -1)
    loss = detector.loss(pictures.requires_grad_(), objects)
    if not (
        loss.requires_grad and torch.autograd.grad(loss, pictures, allow_unused=True)[0] is not None
    ):
        raise InputError("the model has no gradient to its pictures: write it in torch throughout")
    return detector


def _own_copy(pictures: Tensor) -> Tensor:
    """A user's model may `view` its input, or normalise it in place."""
    return pictures.clone(memory_format=torch.contiguous_format)


def _boxes(objects: Tensor) -> dict[str, Tensor]:
    centres, half = objects[:, CENTRE], objects[:, SIZE] / 2
    seen = (objects[:, STATE] != ABSENT) & ((centres > 0) & (centres < PICTURE_PX)).all(1)
    boxes = torch.cat([centres - half, centres + half], 1).clamp(0, PICTURE_PX)
    return {"boxes": boxes[seen], "labels": objects[seen, CLASS].long() + 1}


@contextmanager
def _giving_losses(network: nn.Module) -> Iterator[None]:
    """Training mode, but with batch statistics left alone and the same random draws each time."""
    for module in network.modules():
        module.training = not isinstance(module, _NORMALISATIONS)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            yield
    finally:
        network.eval()


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise InputError(f"the model failed: {error!r}") from error
