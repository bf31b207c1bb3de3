"""Import this before onnxruntime or OpenVINO: each reads its switch as it loads, and otherwise reports its use."""

import os

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
