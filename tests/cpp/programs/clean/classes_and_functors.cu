// Structs by value, a functor, virtual functions on the device, and templates with several instances.
#include <cstdio>

struct Shape { __device__ virtual float area() const = 0; };
struct Square : Shape { float side; __device__ Square(float s) : side(s) {} __device__ float area() const override { return side * side; } };
struct Scale { char tag; double factor; template <class T> __device__ T operator()(T x) const { return x * factor; } };
template <class T> struct Span { T* data; int size; __device__ T& operator[](int i) const { return data[i]; } };

template <class T, class F> __global__ void apply(Span<T> span, F function) {
    Square square(threadIdx.x);
    const Shape* shape = &square;
    if (threadIdx.x < span.size) span[threadIdx.x] = function(T(shape->area()));
}

template <class T> double last_of(int size) {
    Span<T> span{nullptr, size};
    cudaMalloc(&span.data, size * sizeof(T));
    apply<<<1, 32>>>(span, Scale{'s', 1.5});
    T last;
    cudaMemcpy(&last, span.data + size - 1, sizeof last, cudaMemcpyDeviceToHost);
    cudaFree(span.data);
    return last;
}

int main() { printf("%g %g %g\n", last_of<int>(4), last_of<float>(6), last_of<double>(8)); }
