"""The parts of ONNX Runtime's module that Tercel has nothing for."""

from tercel._unsupported import refusing_class, refusing_function
from tercel.onnxruntime._options import NO_ADAPTERS, NO_COMPILED_MODELS, NO_PROVIDER_LIBRARIES

_CLASSES = {
    NO_ADAPTERS: "AdapterFormat LoraAdapter",
    NO_COMPILED_MODELS: "ModelCompiler ModelPackage ModelPackageComponentContext ModelPackageContext "
    "ModelPackageOptions ModelPackageWriteMode OrtCompileApiFlags OrtEpContextData OrtEpContextDataBuffer "
    "OrtExternalInitializerInfo",
    NO_PROVIDER_LIBRARIES: "OrtEpAssignedNode OrtEpAssignedSubgraph OrtEpDevice OrtExecutionProviderDevicePolicy "
    "OrtHardwareDevice OrtSyncStream",
    "inputs and outputs must be dense": "OrtSparseFormat SparseTensor",
}
_FUNCTIONS = {
    NO_PROVIDER_LIBRARIES: "get_ep_devices register_execution_provider_library unregister_execution_provider_library",
    'add a handler to logging.getLogger("tercel")': "set_default_logger_callback",
}

ABSENT = {
    name: make(name, reason)
    for make, table in ((refusing_class, _CLASSES), (refusing_function, _FUNCTIONS))
    for reason, names in table.items()
    for name in names.split()
}
