from indextts_runtime.models.personaplex_depformer import DepformerModel
from indextts_runtime.triton.adapter import in_batches

TritonPythonModel = in_batches(DepformerModel)
