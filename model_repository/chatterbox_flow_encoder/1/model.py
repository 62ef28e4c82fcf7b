from indextts_runtime.models.chatterbox_flow_encoder import FlowEncoderModel
from indextts_runtime.triton.adapter import in_batches

TritonPythonModel = in_batches(FlowEncoderModel)
