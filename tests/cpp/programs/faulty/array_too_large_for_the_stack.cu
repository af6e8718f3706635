// Three arrays of a million floats do not fit in 8 MiB.
#include <cstdio>

int main() {  // expect: crash
    float a[1 << 20], b[1 << 20], c[1 << 20];
    a[0] = b[0] = c[0] = 1;
    printf("%g\n", a[0] + b[0] + c[0]);
}
