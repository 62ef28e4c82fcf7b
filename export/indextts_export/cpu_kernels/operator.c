// Registers the kernels as custom operators of ONNX Runtime.
//
// Its Python package has no headers. Its C interface is a table of functions that only ever grows, so the few
// entries that are needed are called here by their places in that table.
#include "operator.h"

#define DOMAIN "indextts.cpu"
enum { API_VERSION = 17 };
enum { FLOAT = 1, UINT8 = 2, INT8 = 3, INT32 = 6, BOOL = 9 };  // These are ONNX's numbers for the types.
enum {
    CREATE_CUSTOM_OP_DOMAIN = 26,
    CUSTOM_OP_DOMAIN_ADD = 27,
    ADD_CUSTOM_OP_DOMAIN = 28,
    GET_TENSOR_MUTABLE_DATA = 51,
    GET_DIMENSIONS_COUNT = 61,
    GET_DIMENSIONS = 62,
    GET_TENSOR_TYPE_AND_SHAPE = 65,
    CREATE_CPU_MEMORY_INFO = 69,
    ALLOCATOR_ALLOC = 75,
    ALLOCATOR_FREE = 76,
    KERNEL_CONTEXT_GET_INPUT = 90,
    KERNEL_CONTEXT_GET_OUTPUT = 91,
    RELEASE_MEMORY_INFO = 94,
    RELEASE_TENSOR_TYPE_AND_SHAPE_INFO = 99,
    RELEASE_ALLOCATOR = 132,
    KERNEL_CONTEXT_GET_ALLOCATOR = 253,
    KERNEL_CONTEXT_PARALLEL_FOR = 274,
};

bool is_amd;

static bool has_amd_processor(void) {
#ifdef __x86_64__
    uint32_t leaves, first, second, third;  // These spell the maker's name, which for AMD begins with "Auth".
    __asm__("cpuid" : "=a"(leaves), "=b"(first), "=d"(second), "=c"(third) : "a"(0));
    return first == 0x68747541;
#else
    return false;
#endif
}

typedef void *Status;  // It is NULL on success.
static void *const *api;
#define API(entry, ...) ((Status(*)(__VA_ARGS__))api[entry])

struct Call {
    void *context;
    Status failure;
    void *allocator, *scratch;
};

// An operator begins with the fields of OrtCustomOp.
typedef struct {
    uint32_t version;
    void *create, *get_name, *get_provider, *get_input_type, *count_inputs, *get_output_type, *count_outputs;
    void *compute, *destroy, *get_input_need, *get_output_need, *get_input_memory, *variadic[4];
    void *create_with_status, *compute_with_status, *infer_shapes, *get_start_version, *get_end_version;

    const char *name;
    void (*kernel)(Call *, const Tensor *);
    int inputs[MAX_INPUTS + 1], outputs[MAX_INPUTS + 1];  // Each list of types ends with a zero.
} Operator;

static Operator operators[] = {
    {.name = "Attention", attention, {FLOAT, FLOAT, FLOAT, BOOL, INT32}, {FLOAT}},
    {.name = "BlockwiseLinear", blockwise_linear, {FLOAT, INT8, FLOAT, FLOAT}, {FLOAT}},
    {.name = "Linear", linear, {FLOAT, FLOAT, FLOAT}, {FLOAT}},
    {.name = "QuantizeRows", quantize_rows, {FLOAT}, {UINT8, FLOAT}},
    {.name = "Snake", snake, {FLOAT, FLOAT, FLOAT, FLOAT}, {FLOAT}},
    {.name = "Winograd", winograd, {FLOAT, FLOAT, FLOAT, FLOAT, FLOAT, INT32}, {FLOAT}},
};

static void *data_of(void *value) {
    void *data = NULL;
    API(GET_TENSOR_MUTABLE_DATA, void *, void **)(value, &data);
    return data;
}

static Tensor read_input(Call *call, size_t index) {
    void *value, *info;
    size_t rank;
    API(KERNEL_CONTEXT_GET_INPUT, void *, size_t, void **)(call->context, index, &value);
    API(GET_TENSOR_TYPE_AND_SHAPE, void *, void **)(value, &info);
    API(GET_DIMENSIONS_COUNT, void *, size_t *)(info, &rank);
    Tensor tensor = {.data = data_of(value), .rank = rank, .rows = 1};
    API(GET_DIMENSIONS, void *, int64_t *, size_t)(info, tensor.shape, rank);
    API(RELEASE_TENSOR_TYPE_AND_SHAPE_INFO, void *)(info);
    for (size_t axis = 0; axis + 1 < rank; axis++) tensor.rows *= tensor.shape[axis];
    tensor.width = tensor.shape[rank - 1];
    return tensor;
}

void *allocate(Call *call, size_t index, int64_t rank, const int64_t *shape) {
    void *value;
    if (call->failure) return NULL;
    call->failure = API(KERNEL_CONTEXT_GET_OUTPUT, void *, size_t, const int64_t *, size_t, void **)(
        call->context, index, shape, rank, &value);
    return call->failure ? NULL : data_of(value);
}

void *allocate_rows(Call *call, size_t index, const Tensor *like, int64_t width) {
    Tensor output = *like;
    output.shape[output.rank - 1] = width;
    return allocate(call, index, output.rank, output.shape);
}

void *allocate_scratch(Call *call, size_t bytes) {
    enum { ARENA = 1, DEFAULT_MEMORY = 0 };
    void *info = NULL;
    if (call->failure) return NULL;
    call->failure = API(CREATE_CPU_MEMORY_INFO, int, int, void **)(ARENA, DEFAULT_MEMORY, &info);
    if (call->failure) return NULL;
    call->failure =
        API(KERNEL_CONTEXT_GET_ALLOCATOR, void *, void *, void **)(call->context, info, &call->allocator);
    API(RELEASE_MEMORY_INFO, void *)(info);
    if (call->failure) return NULL;
    call->failure = API(ALLOCATOR_ALLOC, void *, size_t, void **)(call->allocator, bytes, &call->scratch);
    return call->scratch;
}

void in_parallel(Call *call, void (*task)(void *, size_t), int64_t count, void *arguments) {
    API(KERNEL_CONTEXT_PARALLEL_FOR, void *, void *, size_t, size_t, void *)(
        call->context, task, count, 0, arguments);
}

static size_t count_types(const int *types) {
    size_t count = 0;
    while (types[count]) count++;
    return count;
}

static Status compute(const Operator *op, void *context) {
    Call call = {.context = context};
    Tensor inputs[MAX_INPUTS];
    for (size_t index = 0; op->inputs[index]; index++) inputs[index] = read_input(&call, index);
    op->kernel(&call, inputs);
    if (call.scratch) API(ALLOCATOR_FREE, void *, void *)(call.allocator, call.scratch);
    if (call.allocator) API(RELEASE_ALLOCATOR, void *)(call.allocator);
    return call.failure;
}

// Kernels have no state, so every node of the graph is represented by its operator.
static Status create(const Operator *op, void *, void *, const void **node) {
    *node = op;
    return NULL;
}
static void destroy(void *) {}
static const char *get_name(const Operator *op) { return op->name; }
static const char *get_provider(const Operator *) { return "CPUExecutionProvider"; }
static int get_input_type(const Operator *op, size_t index) { return op->inputs[index]; }
static int get_output_type(const Operator *op, size_t index) { return op->outputs[index]; }
static size_t count_inputs(const Operator *op) { return count_types(op->inputs); }
static size_t count_outputs(const Operator *op) { return count_types(op->outputs); }
static int get_default(const Operator *, size_t) { return 0; }  // Zero means required, and in host memory.

static void fill_in(Operator *op) {
    op->version = API_VERSION;
    op->create_with_status = create;
    op->compute_with_status = compute;
    op->destroy = destroy;
    op->get_name = get_name;
    op->get_provider = get_provider;
    op->get_input_type = get_input_type;
    op->get_output_type = get_output_type;
    op->count_inputs = count_inputs;
    op->count_outputs = count_outputs;
    op->get_input_need = op->get_output_need = op->get_input_memory = get_default;
}

typedef struct {
    void *const *(*get_api)(uint32_t version);
} ApiBase;

// ONNX Runtime calls this for each session that loads the library.
__attribute__((visibility("default"))) Status RegisterCustomOps(void *session_options, const ApiBase *base) {
    void *domain;
    api = base->get_api(API_VERSION);
    is_amd = has_amd_processor();
    Status failure = API(CREATE_CUSTOM_OP_DOMAIN, const char *, void **)(DOMAIN, &domain);
    for (size_t index = 0; !failure && index < sizeof operators / sizeof *operators; index++) {
        fill_in(&operators[index]);
        failure = API(CUSTOM_OP_DOMAIN_ADD, void *, void *)(domain, &operators[index]);
    }
    return failure ? failure : API(ADD_CUSTOM_OP_DOMAIN, void *, void *)(session_options, domain);
}
