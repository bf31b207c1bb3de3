"""Write shrink.onnx, which turns 32x32 bitmaps into the 8x8 grey pictures that the digits model takes."""

from pathlib import Path

import onnx
import onnx.parser

TEXT = """
<ir_version: 10, opset_import: ["": 21]>
shrink (float[batch, 1, 32, 32] bitmap) => (float[batch, 1, 8, 8] image) {
    image = AveragePool<kernel_shape = [4, 4], strides = [4, 4]>(bitmap)
}
"""

onnx.save(onnx.parser.parse_model(TEXT), Path(__file__).with_suffix(".onnx"))
