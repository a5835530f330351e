// Integer idioms among control flow, memory, floats, bit-fields, atomics and vectors.
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

typedef uint64_t wide __attribute__((vector_size(16)));
struct fields { unsigned a : 3; int b : 11; _Bool c; };
static volatile uint64_t seed = 0x9e3779b97f4a7c15u;
static _Atomic unsigned calls;

static uint64_t next(void) {
  uint64_t x = seed;
  x ^= x << 13, x ^= x >> 7, x ^= x << 17;
  calls++;
  return seed = x;
}

static uint64_t sum(int count, ...) {
  va_list list;
  va_start(list, count);
  uint64_t total = 0;
  while (count--) {
    uint64_t term = va_arg(list, uint64_t), more = total + term;
    total = more + (more < total);
  }
  va_end(list);
  return total;
}

static uint8_t clamp(uint8_t a, uint8_t b) { return a + b > 255 ? 255 : a + b; }

static unsigned machine(uint64_t code) {
  static const void *const steps[] = {&&add, &&shift, &&mask, &&add};
  unsigned r = 1;
again:
  if (!code) return r;
  goto *steps[code % 4];
add: r = r * 8 + 3 - r; goto done;
shift: r = (r << 3 | r >> 29) ^ ~r; goto done;
mask: r = (r & 0xff0) / 16 + (r | 1) % 10;
done: code /= 4; goto again;
}

int main(void) {
  uint8_t bytes[64];
  for (int round = 0; round < 40; round++) {
    uint64_t a = next(), b = next() >> round, h = 0;
    struct fields f = {a, b, a > b};
    for (int i = 0; i < 64; i++) bytes[i] = clamp(a >> i, b >> i);
    for (int i = 0; i < 64; i++) h += (bytes[i] * 4u & ~3u) ^ i;
    wide v = {a, b}, w = v + (wide){b, h};
    w = (w * 4 + 0 ^ -1) - (wide)(w < v);
    switch (f.a) {
    case 0: case 5: h -= (unsigned __int128)a * b >> 64; break;
    case 3: h += __builtin_popcountll(a) + (f.b < 0 ? -f.b : f.b); break;
    default: h ^= a - b < a ? a - b : a;
    }
    printf("%llx %u %d %g\n", (unsigned long long)sum(4, a, h, w[0], w[1]), machine(b), f.b / 4 + f.c, h / 3.0);
  }
  printf("%u\n", calls);
}
