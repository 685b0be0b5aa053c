// Float32 matrix products in AVX-512, on one thread. A panel of the right matrix is copied so that it stays in the
// first cache, and a tile of the result stays in registers (Goto and van de Geijn, 2008).
#include <immintrin.h>

#include <algorithm>

#define UNROLLED _Pragma("GCC unroll 32")

constexpr long LANES = 16, PANEL_WIDTH = 4 * LANES, PANEL_DEPTH = 128;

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

// `left` times the panel, written or added to `out` in tiles of ROWS by VECTORS registers. Lower tiles take the rest.
template <int ROWS, int VECTORS>
static void tiles(Matrix left, const float* panel, Matrix out, long rows, long depth, long width, bool adds) {
  for (; rows >= ROWS; rows -= ROWS, left = left.from(ROWS, 0), out = out.from(ROWS, 0)) {
    __m512 sums[ROWS][VECTORS] = {};
    for (long k = 0; k < depth; k++)
      UNROLLED for (int r = 0; r < ROWS; r++)
        UNROLLED for (int v = 0; v < VECTORS; v++) {
          __m512 factors = _mm512_load_ps(panel + k * PANEL_WIDTH + v * LANES);
          sums[r][v] = _mm512_fmadd_ps(_mm512_set1_ps(*left.at(r, k)), factors, sums[r][v]);
        }
    UNROLLED for (int r = 0; r < ROWS; r++)
      UNROLLED for (int v = 0; v < VECTORS; v++) {
        float* place = out.at(r, 0) + v * LANES;
        __mmask16 inside = v + 1 < VECTORS ? first(LANES) : first(width - v * LANES);
        if (adds) sums[r][v] = _mm512_add_ps(sums[r][v], _mm512_maskz_loadu_ps(inside, place));
        _mm512_mask_storeu_ps(place, inside, sums[r][v]);
      }
  }
  if constexpr (ROWS > 1) tiles<ROWS / 2, VECTORS>(left, panel, out, rows, depth, width, adds);
}

extern "C" void kernel(float* lefts, float* rights, float* outs, long count, long rows, long depth, long width,
                       long left_next, long left_down, long left_across,
                       long right_next, long right_down, long right_across) {
  constexpr decltype(&tiles<1, 1>) by_vectors[] = {tiles<8, 1>, tiles<8, 2>, tiles<8, 3>, tiles<6, 4>};
  alignas(64) float panel[PANEL_DEPTH * PANEL_WIDTH];
  for (long index = 0; index < count; index++) {
    Matrix left{lefts + index * left_next, left_down, left_across};
    Matrix right{rights + index * right_next, right_down, right_across};
    Matrix out{outs + index * rows * width, width, 1};
    for (long k = 0; k < depth; k += PANEL_DEPTH)
      for (long column = 0; column < width; column += PANEL_WIDTH) {
        long deep = std::min(PANEL_DEPTH, depth - k), wide = std::min(PANEL_WIDTH, width - column);
        fill(panel, right.from(k, column), deep, wide);
        by_vectors[(wide - 1) / LANES](left.from(0, k), panel, out.from(0, column), rows, deep, wide, k > 0);
      }
  }
}
