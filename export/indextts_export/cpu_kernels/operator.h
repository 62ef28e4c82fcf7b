// Defines what a kernel sees of ONNX Runtime: its inputs, its outputs and the session's threads.
#pragma once
#include "vector.h"

enum { MAX_RANK = 6, MAX_INPUTS = 6 };

typedef struct {
    void *data;
    int64_t rank, shape[MAX_RANK];
    int64_t width;  // This is the length of the last axis.
    int64_t rows;   // This is the product of the other lengths.
} Tensor;

typedef struct Call Call;

extern bool is_amd;  // This says who made the processor.

// Allocates an output. It returns NULL if there is no memory, and the kernel must then return.
void *allocate(Call *call, size_t index, int64_t rank, const int64_t *shape);
// Allocates an output that has the shape of `like`, but for its last axis.
void *allocate_rows(Call *call, size_t index, const Tensor *like, int64_t width);
// Allocates working memory from the session's arena, once in a call. It is freed when the kernel returns.
void *allocate_scratch(Call *call, size_t bytes);
// Calls `task` with each index below `count`, on the session's threads.
void in_parallel(Call *call, void (*task)(void *, size_t), int64_t count, void *arguments);

void attention(Call *call, const Tensor *inputs);
void blockwise_linear(Call *call, const Tensor *inputs);
void linear(Call *call, const Tensor *inputs);
void quantize_rows(Call *call, const Tensor *inputs);
void snake(Call *call, const Tensor *inputs);
void winograd(Call *call, const Tensor *inputs);
