// What the code of an ElementwiseKernel or a ReductionKernel may use, under the names that CuPy gives it.
#pragma once

#define CUDART_INF_F __int_as_float(0x7f800000)
#define CUDART_NAN_F __int_as_float(0x7fffffff)
#define CUDART_INF __longlong_as_double(0x7ff0000000000000ULL)
#define CUDART_NAN __longlong_as_double(0xfff8000000000000ULL)

#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif

#define CUPY_FOR(i, n) \
    for (ptrdiff_t i = ptrdiff_t(blockIdx.x) * blockDim.x + threadIdx.x; i < (n); i += ptrdiff_t(gridDim.x) * blockDim.x)

// Passed by value beside each array's address. Strides are in bytes.
template <int _ndim> struct _Geometry {
    ptrdiff_t size, shape[_ndim ? _ndim : 1], strides[_ndim ? _ndim : 1];
};

template <class T, int _ndim, bool _dense> struct CArray {
    static const int ndim = _ndim;
    static const bool c_contiguous = _dense;
    T* _data;
    _Geometry<_ndim> _geometry;

    ptrdiff_t size() const { return _geometry.size; }
    const ptrdiff_t* shape() const { return _geometry.shape; }
    const ptrdiff_t* strides() const { return _geometry.strides; }

    T& operator[](ptrdiff_t i) { return *_at(i); }
    const T& operator[](ptrdiff_t i) const { return *_at(i); }
    template <class Int> T& operator[](const Int (&index)[_ndim ? _ndim : 1]) { return *_at_index(index); }
    template <class Int> const T& operator[](const Int (&index)[_ndim ? _ndim : 1]) const { return *_at_index(index); }

    template <class Int> T* _at_index(const Int* index) const {
        ptrdiff_t bytes = 0;
        #pragma unroll
        for (int axis = 0; axis < _ndim; axis++) bytes += index[axis] * _geometry.strides[axis];
        return (T*)((char*)_data + bytes);
    }

    T* _at(ptrdiff_t i) const {
        if (_dense) return _ndim ? _data + i : _data;
        ptrdiff_t index[_ndim ? _ndim : 1];
        #pragma unroll
        for (int axis = _ndim - 1; axis > 0; axis--) index[axis] = i % _geometry.shape[axis], i /= _geometry.shape[axis];
        index[0] = i;
        return _at_index(index);
    }
};

template <int _ndim> struct CIndexer {
    static const int ndim = _ndim;
    typedef ptrdiff_t index_t[_ndim ? _ndim : 1];
    _Geometry<_ndim> _geometry;
    index_t _index;

    ptrdiff_t size() const { return _geometry.size; }
    const index_t& get() const { return _index; }

    void set(ptrdiff_t i) {
        #pragma unroll
        for (int axis = _ndim - 1; axis > 0; axis--) _index[axis] = i % _geometry.shape[axis], i /= _geometry.shape[axis];
        _index[0] = i;
    }
};

template <class T> T _floor_divide(T x, T y) { return y == 0 ? 0 : x / y - (x % y != 0 && (x < 0) != (y < 0)); }
inline float _floor_divide(float x, float y) { return floorf(x / y); }
inline double _floor_divide(double x, double y) { return floor(x / y); }

inline long long atomicAdd(long long* address, long long value) {
    return atomicAdd((unsigned long long*)address, (unsigned long long)value);
}

// Stores `value` unless the number that is there is already on its side, and returns the number that was there.
template <class _Bits, bool _larger, class T> T _atomic_extreme(T* address, T value) {
    union { T number; _Bits bits; } seen, wanted;
    wanted.number = value;
    seen.bits = atomicAdd((_Bits*)address, _Bits(0));
    while (_larger ? seen.number < value : seen.number > value) {
        _Bits found = atomicCAS((_Bits*)address, seen.bits, wanted.bits);
        if (found == seen.bits) break;
        seen.bits = found;
    }
    return seen.number;
}

inline float atomicMax(float* address, float value) { return _atomic_extreme<unsigned, true>(address, value); }
inline float atomicMin(float* address, float value) { return _atomic_extreme<unsigned, false>(address, value); }
inline double atomicMax(double* address, double value) { return _atomic_extreme<unsigned long long, true>(address, value); }
inline double atomicMin(double* address, double value) { return _atomic_extreme<unsigned long long, false>(address, value); }
