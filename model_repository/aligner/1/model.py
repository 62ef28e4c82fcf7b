from indextts_runtime.models.aligner import AlignerModel
from indextts_runtime.triton.adapter import many_at_once

TritonPythonModel = many_at_once(AlignerModel)
