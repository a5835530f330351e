// Exceptions, virtual calls and templates around integer arithmetic.
#include <cstdio>

template <class T> T mixed(T a, T b) {
  T sum = a + b;
  if (sum < a) throw int(sum & 7);
  return (sum ^ b ^ b) * 2 / 4 + (a - a);
}

struct Step {
  virtual unsigned long on(unsigned long x) const { return mixed(x, x * 33 + 1); }
  virtual ~Step() { std::puts("done"); }
};
struct Narrow : Step {
  unsigned long on(unsigned long x) const override { return mixed<unsigned char>(x, x >> 8) + x * 0x9e3779b97f4a7c15; }
};

int main(int count, char **) {
  Step wide;
  Narrow narrow;
  const Step *steps[] = {&wide, &narrow};
  unsigned long x = count;
  for (int i = 0; i < 50; i++) {
    try {
      x = steps[i % 2]->on(x + i);
    } catch (int low) {
      x = ~x + 1 - low;
    }
    std::printf("%lx\n", x);
  }
}
