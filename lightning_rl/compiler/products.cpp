// Float32 matrix products in AVX-512, on one thread. A panel of the right matrix is copied so that it stays in the
// first cache, and a tile of the result stays in registers (Goto and van de Geijn, 2008). A layer's bias and
// activation, or the activation's slope, are applied while the tile is still in that cache.
#include <immintrin.h>

#include <algorithm>

#define UNROLLED _Pragma("GCC unroll 32")

constexpr long LANES = 16, PANEL_WIDTH = 4 * LANES, PANEL_DEPTH = 64, FEW_ROWS = 8;
enum Finish { NOTHING, BIAS, TANH, RELU, TANH_SLOPE, RELU_SLOPE };  // as in products.py

struct Matrix {
  float* data;
  long down, across;  // strides

  float* at(long row, long column) const { return data + row * down + column * across; }
  Matrix from(long row, long column) const { return {at(row, column), down, across}; }
};

// Selects so many lanes, so that nothing past the edge of a matrix is touched.
static __mmask16 first(long count) { return (1 << std::clamp(count, 0L, LANES)) - 1; }

// Interleaving the upper half of the rows with the lower half, four times over, transposes them.
static void transpose(__m512 (&rows)[LANES]) {
  const __m512i front = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i back = _mm512_add_epi32(front, _mm512_set1_epi32(8));
  UNROLLED for (int pass = 0; pass < 4; pass++) {
    __m512 mixed[LANES];
    UNROLLED for (int i = 0; i < LANES; i++)
      mixed[i] = _mm512_permutex2var_ps(rows[i / 2], i % 2 ? back : front, rows[i / 2 + 8]);
    UNROLLED for (int i = 0; i < LANES; i++) rows[i] = mixed[i];
  }
}

// One of the strides of `right` must be 1.
static void fill(float* panel, Matrix right, long depth, long width) {
  for (long column = 0; column < width; column += LANES)
    for (long row = 0; row < depth; row += LANES) {
      __m512 block[LANES];
      if (right.across == 1) {
        UNROLLED for (int i = 0; i < LANES; i++)
          block[i] = _mm512_maskz_loadu_ps(row + i < depth ? first(width - column) : 0, right.at(row + i, column));
      } else {
        UNROLLED for (int i = 0; i < LANES; i++)
          block[i] = _mm512_maskz_loadu_ps(column + i < width ? first(depth - row) : 0, right.at(row, column + i));
        transpose(block);
      }
      UNROLLED for (int i = 0; i < LANES; i++) _mm512_store_ps(panel + (row + i) * PANEL_WIDTH + column, block[i]);
    }
}

static __m512 polynomial(const float (&coefficients)[5], __m512 x) {
  __m512 total = _mm512_set1_ps(coefficients[0]);
  UNROLLED for (int i = 1; i < 5; i++) total = _mm512_fmadd_ps(total, x, _mm512_set1_ps(coefficients[i]));
  return total;
}

// As in layers.py. The order of the arguments lets NaN pass.
static __m512 tanh_of(__m512 x) {
  x = _mm512_min_ps(_mm512_set1_ps(7.7f), _mm512_max_ps(_mm512_set1_ps(-7.7f), x));
  return x * polynomial({1.34198259e-08f, 2.06612653e-05f, 0.00349899624f, 0.133839804f, 1}, x * x) /
         polynomial({7.80473098e-07f, 0.000329103864f, 0.025890207f, 0.467173019f, 1}, x * x);
}

// `operand` is the bias, or for a slope the activation's result.
template <Finish FINISH, int VECTORS>
static void finish_tile(const __m512* sums, Matrix out, Matrix operand, long rows, __mmask16 last) {
  const __m512 zero = _mm512_setzero_ps();
  for (long r = 0; r < rows; r++)
    UNROLLED for (int v = 0; v < VECTORS; v++) {
      __mmask16 inside = v + 1 < VECTORS ? first(LANES) : last;
      __m512 x = *sums++, other = _mm512_maskz_loadu_ps(inside, operand.at(r, 0) + v * LANES);
      if (FINISH == BIAS) x += other;
      if (FINISH == TANH) x = tanh_of(x + other);
      if (FINISH == RELU) x = _mm512_max_ps(zero, x + other);
      if (FINISH == TANH_SLOPE) x *= _mm512_fnmadd_ps(other, other, _mm512_set1_ps(1));
      if (FINISH == RELU_SLOPE) x = _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(other, zero, _CMP_NLE_UQ), x);
      _mm512_mask_storeu_ps(out.at(r, 0) + v * LANES, inside, x);
    }
}

// Asks for so many rows and columns ahead of their use, as they seldom fit the second cache. It may run past an edge.
static void fetch(Matrix matrix, long rows, long columns) {
  if (matrix.across != 1) std::swap(rows, columns), std::swap(matrix.down, matrix.across);
  for (long row = 0; row < rows; row++)
    for (long column = 0; column < columns; column += LANES) __builtin_prefetch(matrix.at(row, column));
}

struct Block {
  Matrix left, panel, out, operand;
  long rows, depth, width;
  bool adds;
  long finish;
  bool is_left_new;
  Matrix next;  // the part of the right matrix for the next panel
};

// `left` times the panel, written or added to `out` in tiles of ROWS by VECTORS registers. Lower tiles take the rest.
template <int ROWS, int VECTORS>
static void tiles(Block block) {
  static constexpr decltype(&finish_tile<BIAS, 1>) finishes[] = {
      finish_tile<BIAS, VECTORS>, finish_tile<TANH, VECTORS>, finish_tile<RELU, VECTORS>,
      finish_tile<TANH_SLOPE, VECTORS>, finish_tile<RELU_SLOPE, VECTORS>};
  auto& [left, panel, out, operand, rows, depth, width, adds, finish, is_left_new, next] = block;
  const __mmask16 last = first(width - (VECTORS - 1) * LANES);
  const bool by_rows = next.across == 1;
  const long share = ((by_rows ? depth : PANEL_WIDTH) * ROWS - 1) / std::max(rows, 1L) + 1;  // of `next`, for a tile
  for (; rows >= ROWS; rows -= ROWS) {
    __m512 sums[ROWS][VECTORS] = {}, unfinished[ROWS * VECTORS];
    if (finish >= TANH_SLOPE) fetch(operand, ROWS, VECTORS * LANES);
    if (!adds) fetch(out, ROWS, VECTORS * LANES);
    if (is_left_new && left.across == 1) fetch(left.from(ROWS, 0), ROWS, depth);
    else if (is_left_new && rows % LANES < ROWS) fetch(left.from(LANES + ROWS, 0), 1, depth);
    if (next.data) {
      fetch(next, by_rows ? share : depth, by_rows ? PANEL_WIDTH : share);
      next = by_rows ? next.from(share, 0) : next.from(0, share);
    }
    for (long k = 0; k < depth; k++)
      UNROLLED for (int r = 0; r < ROWS; r++)
        UNROLLED for (int v = 0; v < VECTORS; v++) {
          __m512 factors = _mm512_loadu_ps(panel.at(k, 0) + v * LANES);
          sums[r][v] = _mm512_fmadd_ps(_mm512_set1_ps(*left.at(r, k)), factors, sums[r][v]);
        }
    UNROLLED for (int r = 0; r < ROWS; r++)
      UNROLLED for (int v = 0; v < VECTORS; v++) {
        float* place = out.at(r, 0) + v * LANES;
        __mmask16 inside = v + 1 < VECTORS ? first(LANES) : last;
        if (adds) sums[r][v] += _mm512_maskz_loadu_ps(inside, place);
        if (finish) unfinished[r * VECTORS + v] = sums[r][v];
        else _mm512_mask_storeu_ps(place, inside, sums[r][v]);
      }
    if (finish) finishes[finish - 1](unfinished, out, operand, ROWS, last);
    left = left.from(ROWS, 0), out = out.from(ROWS, 0), operand = operand.from(ROWS, 0);
  }
  next.data = nullptr;
  if constexpr (ROWS > 1) tiles<(ROWS > 4 ? 4 : ROWS / 2), VECTORS>(block);
}

extern "C" void kernel(float* lefts, float* rights, float* operands, float* outs, long finish,
                       long count, long rows, long depth, long width,
                       long left_next, long left_down, long left_across,
                       long right_next, long right_down, long right_across, long operand_next, long operand_down) {
  constexpr decltype(&tiles<1, 1>) by_vectors[] = {tiles<8, 1>, tiles<8, 2>, tiles<8, 3>, tiles<6, 4>};
  alignas(64) float copy[PANEL_DEPTH * PANEL_WIDTH];
  for (long index = 0; index < count; index++) {
    Matrix left{lefts + index * left_next, left_down, left_across};
    Matrix right{rights + index * right_next, right_down, right_across};
    Matrix operand{operands + index * operand_next, operand_down, 1};
    Matrix out{outs + index * rows * width, width, 1};
    for (long k = 0; k < depth; k += PANEL_DEPTH)
      for (long column = 0; column < width; column += PANEL_WIDTH) {
        long deep = std::min(PANEL_DEPTH, depth - k), wide = std::min(PANEL_WIDTH, width - column);
        Matrix panel = right.from(k, column);
        if (right_across != 1 || wide % LANES || (right_down > PANEL_WIDTH && rows > FEW_ROWS)) {
          fill(copy, panel, deep, wide);
          panel = {copy, PANEL_WIDTH, 1};
        }
        Matrix next = column + wide < width ? right.from(k, column + wide) : right.from(k + deep, 0);
        if (column + wide == width && k + deep == depth)
          next.data = index + 1 < count ? right.data + right_next : nullptr;
        by_vectors[(wide - 1) / LANES]({left.from(0, k), panel, out.from(0, column), operand.from(0, column), rows,
                                        deep, wide, k > 0, k + deep < depth ? NOTHING : finish, !column, next});
      }
  }
}
