"""Where callers of ONNX Runtime find the exceptions that they catch."""

import tercel

EPFail = tercel.DeviceError
Fail = tercel.Error
InvalidArgument = tercel.InvalidArgumentError
InvalidGraph = tercel.InvalidModelError
InvalidProtobuf = tercel.InvalidModelError
NoSuchFile = tercel.FileError
NotImplemented = tercel.UnsupportedError
RuntimeException = tercel.Error
DeviceReset = tercel.DeviceError
NotFound = tercel.InvalidArgumentError
EngineError = ModelLoadCanceled = ModelLoaded = ModelRequiresCompilation = NoModel = tercel.Error
