"""Opening an ONNX model with onnxruntime, and refusing the wrong one."""

import hashlib
import os
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from afcore.errors import InputError
from afcore.io.atomic import PathLike

# onnxruntime's official builds upload usage events with a device id, unless this is set before
# they load. Workers inherit it. Import onnxruntime only through this module.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

WEIGHTS = Path(__file__).with_name("weights")
MAX_MODEL_BYTES = 256_000_000
KIND_KEY = "afcore.kind"
"""The metadata key that says which inputs a model takes, such as `defocus-1`."""
DIGEST_KEY = "afcore.sha256"
"""The metadata key for the hash of the file while this key holds `BLANK_DIGEST`."""
BLANK_DIGEST = "-" * 64


class OnnxModel:
    """A model of one `kind`, run on the calling thread. A kind ends in its version, and the
    caller may accept `earlier` ones too."""

    def __init__(
        self, path: PathLike, kind: str, earlier: Container[str] = (), *, sizes_vary: bool = False
    ) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # the caller's program may have loaded it earlier
        self.path = Path(path)
        data = self._read()
        self.sha256 = hashlib.sha256(data).hexdigest()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = not sizes_vary  # it would keep a block for each size
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors have no base class of their own
            raise InputError(f"{path} is damaged, or is not an ONNX model") from error
        self.metadata: Mapping[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.kind = self.metadata.get(KIND_KEY, "")
        if self.kind != kind and self.kind not in earlier:
            what = f"a {self.kind} model" if self.kind else "not one of afcore's models"
            raise InputError(f"{path} is {what}; a {kind} model is needed here")
        if (digest := self.metadata.get(DIGEST_KEY)) is not None:
            blanked = data.replace(digest.encode(), BLANK_DIGEST.encode())
            if hashlib.sha256(blanked).hexdigest() != digest:
                raise InputError(f"{path} is damaged: it does not match its own checksum")

    def run(self, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        """Every output, for these named inputs."""
        try:
            return list(self._session.run(None, inputs))
        except Exception as error:
            cause = str(error).strip().splitlines()[0]
            raise InputError(f"the model {self.path} cannot run: {cause}") from error

    def _read(self) -> bytes:
        if not self.path.is_file():
            raise InputError(f"there is no model file {self.path}")
        if self.path.stat().st_size > MAX_MODEL_BYTES:
            raise InputError(f"{self.path} is over the limit of {MAX_MODEL_BYTES // 10**6} MB")
        return self.path.read_bytes()
