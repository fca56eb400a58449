The parts of an exported C file. `definitions.py` fills them in, and only those that a model needs are written.

$real, $f   float or double, and the suffix of libm's functions and of literals
$self       the part's own name; $prefix is the file's
$NAME       another part, or else the function of that name in libm
$[a | b]    a for float, and b for double
$NAME<x>    a polynomial of vector_math.COEFFICIENTS

A part takes the place of libm's function of the same name. Those are the methods of engine/language/vector_math.py,
since loops over libm's do not vectorize. Here they round by a cast, which no compiler's option can optimize away.

//// start
#include <float.h>
#include <math.h>
#include <stdint.h>

#if defined(__GNUC__) && defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__)
#define ${prefix}_INLINE static inline __attribute__((always_inline))
#ifndef __clang__ /* Without this, gcc -O2 vectorizes no loop that has a choice or a remainder. */
#define ${prefix}_OPTIONS
#pragma GCC push_options
#pragma GCC optimize("tree-vectorize", "vect-cost-model=dynamic", "no-trapping-math")
#endif
#else
#define ${prefix}_INLINE static
#endif

//// needs_nan
#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "This model needs NaN or infinity. Compile this file with -fno-finite-math-only."
#endif

//// has_logic
#if defined(${prefix}_OPTIONS) && defined(__SSE2__) && !defined(__SSE4_2__)
#pragma GCC optimize("no-tree-vectorize") /* gcc 12 can crash on vectors of doubles that join comparisons. */
#endif

//// needs_double
#if DBL_MANT_DIG != 53
#error "This model needs a double of 64 bits."
#endif

//// end
#ifdef ${prefix}_OPTIONS
#pragma GCC pop_options
#endif

//// exp_parts
/* For x = n ln 2 + r: it returns e^r - 1, and gives 2^(n - 1). */
${prefix}_INLINE $real $self($real x, $real *half_scale)
{
    const $real low = $[-86.9f | -708.0], high = $[89.0f | 710.0];
    const $real below = high < x ? high : x, within = low > below ? low : below, not_nan = below > low ? below : low;
    const int32_t biased = (int32_t)(not_nan * 1.4426950408889634$f + $[126.5f | 1022.5]);
    const $real n = ($real)(biased - $[126 | 1022]);
    const $real rough = within - n * $[0.693359375f | 0.6931471803691238];
    const $real r = rough - n * $[-0.00021219444f | 1.9082149292705877e-10];
    union { $real number; $[uint32_t | uint64_t] bits; } power;
    power.bits = $[(uint32_t)biased << 23 | (uint64_t)(uint32_t)biased << 52];
    *half_scale = power.number;
    return r * $exp<r>;
}

//// exp
${prefix}_INLINE $real $self($real x)
{
    $real half_scale;
    const $real rest = $exp_parts(x, &half_scale), result = half_scale * (2 * rest + 2);
    return x < $[-86.9f | -708.0] ? 0 : result;
}

//// expm1
${prefix}_INLINE $real $self($real x)
{
    $real half_scale;
    const $real rest = $exp_parts(x, &half_scale);
    return 2 * (half_scale * rest + (half_scale - 0.5$f));
}

//// tanh
${prefix}_INLINE $real $self($real x)
{
    const $real e = $expm1(-2 * $abs(x));
    return $copysign(e / (e + 2), x);
}

//// log1p
/* For 1 + x = m 2^n: n ln 2 + 2 atanh((m - 1) / (m + 1)). */
${prefix}_INLINE $real $self($real x)
{
    const $[uint32_t | uint64_t] one = $[0x3f800000 | 0x3ff0000000000000];
    const $[uint32_t | uint64_t] root_of_half = $[0x3f3504f3 | 0x3fe6a09e667f3bcd];
    union { $real number; $[uint32_t | uint64_t] bits; } m;
    m.number = 1 + x;
    const $[uint32_t | uint64_t] biased = (m.bits + (one - root_of_half)) >> $[23 | 52];
    m.bits += one - (biased << $[23 | 52]);
    const $real n = ($real)((int32_t)biased - $[127 | 1023]), less_one = m.number - 1;
    const $real f = n == 0 ? x : less_one, s = f / (f + 2), square = s * s;
    const $real result = n * 0.6931471805599453$f + s * $log<square>;
    const $real special = x > 0 ? x : x == -1 ? -($real)INFINITY : ($real)NAN;
    return ((x > -1) & (x <= $[FLT_MAX | DBL_MAX])) ? result : special;
}

//// clamp
${prefix}_INLINE $real $self($real x, $real bound)
{
    const $real below = bound < x ? bound : x;
    return -bound > below ? -bound : below;
}

//// wave
/* sin(x + shift pi), from the nearest whole number of half turns. */
${prefix}_INLINE $real $self($real x, $real shift)
{
    const $real turns = x * 0.3183098861837907$f + shift, size = $abs(turns) < 1e9$f ? $abs(turns) : 0;
    const int32_t k = (int32_t)$copysign(size + 0.5$f, turns);
    const $real n = ($real)k - shift, rough = x - n * $[3.140625f | 3.141592651605606];
    const $real fine = rough - n * $[9.67502593994140625e-4f | 1.9841871583270443e-09];
    const $real r = $clamp(fine - n * $[1.50995799e-07f | 1.034036596358821e-18], 2) + 0 * x, square = r * r;
    return ($real)(1 - 2 * (k & 1)) * $clamp(r * $sin<square>, 1);
}

//// sin
${prefix}_INLINE $real $self($real x)
{
    return $wave(x, 0);
}

//// cos
${prefix}_INLINE $real $self($real x)
{
    return $wave(x, 0.5$f);
}

//// erf
${prefix}_INLINE $real $self($real x)
{
    const $real size = $clamp($abs(x), $[4 | 6]), square = size * size, t = 2 / (2 + size) - 0.5$f;
    const $real inner = size * $erf<square>;
    const $real outer = 1 - $exp(-square) * $erfc<t>;
    return $copysign(size < 0.5$f ? inner : outer, x);
}

//// matmul
/* y = x W, for W of n rows and m columns. */
${prefix}_INLINE void $self($real *y, const $real *x, const $real *w, int n, int m)
{
    int i = 0;
    for (int j = 0; j < m; j++) y[j] = 0;
    for (; i < n - n % 4; i += 4, w += 4 * m) {
        const $real a = x[i], b = x[i + 1], c = x[i + 2], d = x[i + 3];
        for (int j = 0; j < m; j++) y[j] += (a * w[j] + b * w[m + j]) + (c * w[2 * m + j] + d * w[3 * m + j]);
    }
    for (; i < n; i++, w += m) {
        const $real a = x[i];
        for (int j = 0; j < m; j++) y[j] += a * w[j];
    }
}

//// sum_units
${prefix}_INLINE void $self($real *y, const $real *x, int n)
{
    $real sums[4] = {0, 0, 0, 0};
    for (int i = 0; i < n - n % 4; i += 4)
        for (int j = 0; j < 4; j++) sums[j] += x[i + j];
    for (int j = 0; j < n % 4; j++) sums[j] += x[n - 1 - j];
    *y = (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

//// max_units
static void $self($real *y, const $real *x, int n)
{
    $real top = x[0];
    for (int i = 1; i < n; i++) top = x[i] > top || x[i] != x[i] ? x[i] : top;
    *y = top;
}

//// first_largest
static void $self($real *y, const $real *x, int n)
{
    int best = 0;
    for (int i = 1; i < n; i++) best = x[i] > x[best] ? i : best;
    *y = ($real)best;
}

//// lookup
/* The sum of the rows of a table that n codes pick. A code that picks none gives NaN. */
${prefix}_INLINE void $self($real *y, const $real *codes, const $real *table, int n, long n_rows, int m)
{
    for (int j = 0; j < m; j++) y[j] = 0;
    for (int i = 0; i < n; i++) {
        const long row = codes[i] >= 0 && codes[i] < ($real)n_rows ? (long)codes[i] : -1;
        const int is_known = row >= 0 && row < n_rows && ($real)row == codes[i];
        for (int j = 0; j < m; j++) y[j] += is_known ? table[row * m + j] : ($real)NAN;
    }
}

//// ramps
/* For each of n numbers, four weighted sums of its ramps. A ramp is a centre, a slope, a low and a high. */
static void $self($real *y, const $real *x, const $real *w, const $real *ramp, int n, int n_ramps)
{
    for (int i = 0; i < n; i++, y += 4) {
        $real sums[4] = {0, 0, 0, 0};
        for (int k = 0; k < n_ramps; k++, ramp += 4, w += 4) {
            $real height = (x[i] - ramp[0]) * ramp[1];
            height = height < ramp[2] ? ramp[2] : height;
            height = height > ramp[3] ? ramp[3] : height;
            for (int j = 0; j < 4; j++) sums[j] += height * w[j];
        }
        for (int j = 0; j < 4; j++) y[j] = sums[j];
    }
}

//// is_space
static int $self(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

//// code_of
/* The code of a text, without the spaces around it, among n sorted keys. The last code is that of any other text. */
static void $self($real *y, const char *text, const char *const *keys, const $real *codes, long n)
{
    const char *start = text ? text : "", *stop;
    long low = 0, high = n;
    while ($is_space(*start)) start++;
    for (stop = start; *stop;) stop++;
    while (stop > start && $is_space(stop[-1])) stop--;
    *y = codes[n];
    while (low < high) {
        const long middle = low + (high - low) / 2;
        const char *a = start, *b = keys[middle];
        for (; a < stop && *a == *b; a++) b++;
        if (a == stop && !*b) *y = codes[middle];
        if (a == stop || (unsigned char)*a < (unsigned char)*b) high = middle;
        else low = middle + 1;
    }
}

//// last_up_to
/* The position of the last of n rising keys that is at most this one, or 0. */
static long $self(const long *keys, long n, long key)
{
    long low = 0;
    while (n - low > 1) {
        const long middle = low + (n - low) / 2;
        if (keys[middle] <= key) low = middle;
        else n = middle;
    }
    return low;
}

//// next_symbol
/* Read a character of UTF-8: twice its lower case, plus 1 if it can be part of a word, and 64 for any space.
   From each start on, symbols rise by 2 with each character. */
static uint32_t $self(const unsigned char **text, const long *starts, const long *symbols, long n)
{
    long point = *(*text)++, run;
    int n_more = point >= 0xF0 ? 3 : point >= 0xE0 ? 2 : point >= 0xC0;
    if (n_more) point &= 0x3F >> n_more;
    while (n_more-- && (**text & 0xC0) == 0x80) point = point << 6 | (*(*text)++ & 0x3F);
    run = $last_up_to(starts, n, point);
    return (uint32_t)(symbols[run] + 2 * (point - starts[run]));
}

//// grams
/* The codes of the words and pairs of words in a text's first 10000 characters, and of the runs of 1 to 4 in its first
   1000, in rising order. Returns their number. */
static int $self(uint32_t *codes, const char *text, const long *starts, const long *symbols, long n_starts)
{
    const unsigned char *at = (const unsigned char *)(text ? text : "");
    const uint32_t factor = 16777619u, mixer = 0x9E3779B1u;
    uint32_t symbol = 64, before = 0, word = 0, last_word = 0, power = 1, runs[4] = {0, 0, 0, 0};
    int n = 0, n_read = 0, n_symbols = 0, n_words = 0;
    for (int is_over = 0;; before = symbol) {
        if (n_symbols) {
            is_over = !*at || n_read == 10000;
            symbol = is_over ? 64 : $next_symbol(&at, starts, symbols, n_starts);
            n_read += n_read || symbol != 64;
        }
        if (symbol % 2) word += symbol * (power *= factor);
        else if (before % 2) {
            codes[n++] = word * mixer >> 13;
            if (n_words++) codes[n++] = (last_word * 0x85EBCA6Bu + word) * mixer >> 13;
            last_word = word, word = 0, power = 1;
        }
        if ((symbol != 64 || before != 64) && ++n_symbols <= 1000)
            for (int i = n_symbols < 4 ? n_symbols - 1 : 3; i >= 0; i--) {
                runs[i] = ((i ? runs[i - 1] : 0) + symbol) * factor;
                codes[n++] = (runs[i] * mixer >> 13) + 0x80000u;
            }
        if (is_over) break;
    }
    for (int gap = n / 2; gap; gap = gap == 2 ? 1 : gap / 3) /* Shell's sort needs no memory. */
        for (int i = gap, j; i < n; i++) {
            const uint32_t code = codes[i];
            for (j = i; j >= gap && codes[j - gap] > code; j -= gap) codes[j] = codes[j - gap];
            codes[j] = code;
        }
    return n;
}

//// scores_of
/* The m scores of a text: its TF-IDF times a table, with a length of 1 for its words and of 1 for its characters. */
static void $self($real *y, const char *text, const long *starts, const long *symbols, long n_starts,
                  const long *known, const $real *rarities, const $real *table, long n_known, int m)
{
    uint32_t codes[14002];
    const int n = $grams(codes, text, starts, symbols, n_starts);
    $real squares[2] = {0, 0};
    for (int j = 0; j < m; j++) y[j] = 0;
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0, count; i < n; i += count) {
            const long row = $last_up_to(known, n_known, (long)codes[i]);
            $real weight, *square = squares + (codes[i] >> 19);
            for (count = 1; i + count < n && codes[i + count] == codes[i];) count++;
            if (known[row] != (long)codes[i]) continue;
            weight = (1 + log$f(($real)count)) * rarities[row];
            if (!pass) *square += weight * weight;
            else for (int j = 0; j < m; j++) y[j] += weight / sqrt$f(*square) * table[row * m + j];
        }
}
