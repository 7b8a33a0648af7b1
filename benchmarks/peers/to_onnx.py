"""Writes e5-small-v2 as an 8-bit ONNX graph. Usage: to_onnx.py FOLDER

It quantises the plain graph and one with ONNX Runtime's fused transformer operators, and keeps the faster here.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from optimum.onnxruntime import ORTModelForFeatureExtraction
from transformers import AutoTokenizer

BACKBONE = "intfloat/e5-small-v2"


def seconds(path: Path) -> float:
    options, total = onnxruntime.SessionOptions(), 0.0
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    for shape in ((1, 16), (16, 16), (2, 128)):
        ones, times = np.ones(shape, np.int64), []
        for _ in range(5):
            started = time.process_time()
            session.run(None, {"input_ids": 2000 * ones, "attention_mask": ones, "token_type_ids": 0 * ones})
            times.append(time.process_time() - started)
        total += min(times) / ones.size
    return total


def main(folder: str) -> None:
    model = ORTModelForFeatureExtraction.from_pretrained(BACKBONE, export=True)
    model.config.save_pretrained(folder)
    AutoTokenizer.from_pretrained(BACKBONE).save_pretrained(folder)
    with tempfile.TemporaryDirectory() as work:
        model.save_pretrained(work)
        plain, fused, timed = Path(work, "model.onnx"), Path(work, "fused.onnx"), {}
        heads, width = model.config.num_attention_heads, model.config.hidden_size
        optimize_model(str(plain), "bert", heads, width).save_model_to_file(str(fused))
        for graph in (plain, fused):
            typed, quantised = {"DefaultTensorType": onnx.TensorProto.FLOAT}, graph.with_suffix(".int8.onnx")
            quantize_dynamic(graph, quantised, per_channel=True, weight_type=QuantType.QInt8, extra_options=typed)
            timed[quantised] = seconds(quantised)
            print(f"{graph.stem}: {1e6 * timed[quantised] / 3:.0f} µs a token")
        shutil.copy(min(timed, key=timed.__getitem__), Path(folder, "model_quantized.onnx"))


if __name__ == "__main__":
    main(*sys.argv[1:])
