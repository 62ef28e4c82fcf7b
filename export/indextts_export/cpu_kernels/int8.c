// Holds the kernels of the two forms of int8 that passes/int8.py defines.
#include "operator.h"

enum { BLOCK = 64, PAIRS = BLOCK / 2, LARGEST = 127, ZERO_POINT = 128 };
enum { TILE_ROWS = 4, STREAMS = 4, TASK_ROWS = 32 };
// Weights are fetched so many pairs ahead into the L2 cache, or past it.
enum { AHEAD_INTO_L2 = PAIRS, AHEAD_PAST_L2 = PAIRS / 2 };

// A pair vector has two neighbouring input channels for each of LANES outputs.
typedef int8_t BytePairs __attribute__((ext_vector_type(2 * LANES), aligned(1)));
typedef int16_t ShortPairs __attribute__((ext_vector_type(2 * LANES), aligned(2)));
typedef int16_t Shorts __attribute__((ext_vector_type(LANES), aligned(2)));
typedef uint8_t Bytes __attribute__((ext_vector_type(LANES), aligned(1)));

#if defined(__AVX512BW__)
#include <immintrin.h>
INLINE IntVector dot_pairs(ShortPairs a, ShortPairs b) {
    return (IntVector)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}
#elif defined(__AVX2__)
#include <immintrin.h>
INLINE IntVector dot_pairs(ShortPairs a, ShortPairs b) {
    IntVector sums;
    sums.lo = (typeof(sums.lo))_mm256_madd_epi16((__m256i)a.lo, (__m256i)b.lo);
    sums.hi = (typeof(sums.hi))_mm256_madd_epi16((__m256i)a.hi, (__m256i)b.hi);
    return sums;
}
#else
INLINE IntVector dot_pairs(ShortPairs a, ShortPairs b) {
    ShortPairs products = a * b;  // Two products of bytes still add up within 16 bits.
    return __builtin_convertvector(products.even + products.odd, IntVector);
}
#endif

// One block of one row of the input, in whole numbers.
typedef struct {
    int32_t pairs[PAIRS];
    float scale;
} InputBlock;

typedef struct {
    const float *x, *scales, *bias;
    const BytePairs *weights;
    InputBlock *input;
    float *result;
    int64_t rows, depth, blocks, columns, column_tasks;
} Blockwise;

static void quantize_blocks(void *arguments, size_t row) {
    const Blockwise *b = arguments;
    for (int64_t block = 0; block < b->blocks; block++) {
        const float *x = b->x + row * b->depth + block * BLOCK;
        int64_t count = min(BLOCK, b->depth - block * BLOCK);
        float peak = peak_of(x, count), inverse = peak ? LARGEST / peak : 0;
        InputBlock *input = b->input + row * b->blocks + block;
        input->scale = peak / LARGEST;
        for (int i = 0; i < BLOCK; i += LANES) {
            Vector whole = i < count ? vector_round(load(x + i, count - i) * inverse) : (Vector)0;
            Shorts shorts = __builtin_convertvector(__builtin_convertvector(whole, IntVector), Shorts);
            __builtin_memcpy(input->pairs + i / 2, &shorts, sizeof shorts);
        }
    }
}

// The last three are constants where this is inlined.
INLINE void multiply_tile(const Blockwise *b, int64_t row, int64_t panel, const int rows, const int panels,
                          const bool passes_l2) {
    const int ahead = passes_l2 ? AHEAD_PAST_L2 : AHEAD_INTO_L2;
    Vector sums[TILE_ROWS][STREAMS] = {0};
    for (int64_t block = 0; block < b->blocks; block++) {
        const InputBlock *input = b->input + row * b->blocks + block;
        IntVector whole[TILE_ROWS][STREAMS] = {0};
        // At a panel's end, a stream goes on to its panel of the next tile.
        const int64_t to_next_tile = block + 1 == b->blocks ? (panels - 1) * b->blocks * PAIRS : 0;
        _Pragma("unroll 2") for (int pair = 0; pair < PAIRS; pair++) {
            UNROLLED for (int j = 0; j < panels; j++) {
                const BytePairs *bytes = b->weights + ((panel + j) * b->blocks + block) * PAIRS + pair;
                const BytePairs *wanted = bytes + ahead + (pair + ahead >= PAIRS ? to_next_tile : 0);
                if (pair % 2 == 0 && passes_l2) __builtin_prefetch(wanted, 0, 0);
                if (pair % 2 == 0 && !passes_l2) __builtin_prefetch(wanted, 0, 2);
                ShortPairs weights = __builtin_convertvector(*bytes, ShortPairs);
                UNROLLED for (int i = 0; i < rows; i++) {
                    IntVector repeated = input[i * b->blocks].pairs[pair];
                    whole[i][j] += dot_pairs(weights, (ShortPairs)repeated);
                }
            }
        }
        UNROLLED for (int j = 0; j < panels; j++) {
            const Vector *scales = (const Vector *)b->scales + (panel + j) * b->blocks + block;
            __builtin_prefetch(scales + panels * b->blocks, 0, 2);  // This is for the next tile.
            UNROLLED for (int i = 0; i < rows; i++) {
                Vector scale = *scales * input[i * b->blocks].scale;
                sums[i][j] += __builtin_convertvector(whole[i][j], Vector) * scale;
            }
        }
    }
    UNROLLED for (int j = 0; j < panels; j++) {
        int64_t column = (panel + j) * LANES, count = b->columns - column;
        Vector bias = load(b->bias + column, count);
        UNROLLED for (int i = 0; i < rows; i++) {
            store(b->result + (row + i) * b->columns + column, sums[i][j] + bias, count);
        }
    }
}

// Inlined together, the shapes of tile would spill their sums from the registers.
#define TILE(name, rows, panels, passes_l2)                                       \
    NOT_INLINE void tile_##name(const Blockwise *b, int64_t row, int64_t panel) { \
        multiply_tile(b, row, panel, rows, panels, passes_l2);                    \
    }
TILE(1x1, 1, 1, false) TILE(2x1, 2, 1, false) TILE(3x1, 3, 1, false) TILE(4x1, 4, 1, false)
TILE(1x4, 1, STREAMS, false) TILE(1x4_past_l2, 1, STREAMS, true)

static void multiply_part(void *arguments, size_t index) {
    const Blockwise b = *(const Blockwise *)arguments;
    int64_t first_panel = index % b.column_tasks * STREAMS, first_row = index / b.column_tasks * TASK_ROWS;
    int64_t end_panel = min(first_panel + STREAMS, ceil_div(b.columns, LANES));
    int64_t end_row = min(first_row + TASK_ROWS, b.rows);
    if (b.rows == 1 && end_panel == first_panel + STREAMS) {
        // An EPYC reads faster past its L2 cache. Intel's cores have too few buffers outside theirs.
        (is_amd ? tile_1x4_past_l2 : tile_1x4)(&b, 0, first_panel);
        return;
    }
    for (int64_t panel = first_panel; panel < end_panel; panel++) {
        for (int64_t row = first_row; row < end_row; row += TILE_ROWS) {
            switch (end_row - row) {
            case 1: tile_1x1(&b, row, panel); break;
            case 2: tile_2x1(&b, row, panel); break;
            case 3: tile_3x1(&b, row, panel); break;
            default: tile_4x1(&b, row, panel);
            }
        }
    }
}

// Inputs: x [..., depth], weights [panels, blocks, PAIRS, LANES, 2], scales [panels, blocks, LANES], and
// bias [columns].
void blockwise_linear(Call *call, const Tensor *inputs) {
    const Tensor x = inputs[0], weights = inputs[1], scales = inputs[2], bias = inputs[3];
    Blockwise b = {
        .x = x.data, .weights = weights.data, .scales = scales.data, .bias = bias.data,
        .rows = x.rows, .depth = x.width, .blocks = scales.shape[1], .columns = bias.width,
        .column_tasks = ceil_div(bias.width, STREAMS * LANES),
    };
    b.result = allocate_rows(call, 0, &x, b.columns);
    b.input = allocate_scratch(call, b.rows * b.blocks * sizeof(InputBlock));
    if (!b.input) return;
    in_parallel(call, quantize_blocks, b.rows, &b);
    in_parallel(call, multiply_part, ceil_div(b.rows, TASK_ROWS) * b.column_tasks, &b);
}

typedef struct {
    Tensor x;
    uint8_t *bytes;
    float *peaks;
} Rows;

static void quantize_some_rows(void *arguments, size_t index) {
    const Rows *r = arguments;
    const int64_t width = r->x.width;
    for (int64_t row = index * TASK_ROWS; row < min((index + 1) * TASK_ROWS, r->x.rows); row++) {
        const float *x = (const float *)r->x.data + row * width;
        float peak = r->peaks[row] = peak_of(x, width) + 1e-12f;
        for (int64_t i = 0; i < width; i += LANES) {
            // It divides twice, to round exactly as the plain graph does.
            Vector whole = vector_round(load(x + i, width - i) / peak / (1.0f / LARGEST));
            IntVector shifted = __builtin_convertvector(whole, IntVector) + ZERO_POINT;
            Bytes bytes[1] = {__builtin_convertvector(shifted, Bytes)};
            if (i + LANES <= width) {
                *(Bytes *)(r->bytes + row * width + i) = bytes[0];
            } else {
                __builtin_memcpy(r->bytes + row * width + i, bytes, width - i);
            }
        }
    }
}

// Input: x [..., width]. Outputs: x as unsigned bytes, and each row's largest magnitude as [..., 1].
void quantize_rows(Call *call, const Tensor *inputs) {
    Rows r = {.x = inputs[0]};
    r.bytes = allocate_rows(call, 0, &r.x, r.x.width);
    r.peaks = allocate_rows(call, 1, &r.x, 1);
    if (r.peaks) in_parallel(call, quantize_some_rows, ceil_div(r.x.rows, TASK_ROWS), &r);
}
