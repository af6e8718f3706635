// CuPy's `float16`: a half in memory, and a float in every expression.
#pragma once

#include <cuda_fp16.h>

class float16 {
    __half _value;

public:
    float16() = default;
    float16(float number) : _value(number) {}
    explicit float16(double number) : _value(number) {}
    explicit float16(__half number) : _value(number) {}
    template <class T> explicit float16(T number) : _value(float(number)) {}
    operator float() const { return _value; }

    template <class T> float16& operator=(const T& number) { return *this = float16(number); }
    template <class T> float16& operator+=(const T& number) { return *this = *this + number; }
    template <class T> float16& operator-=(const T& number) { return *this = *this - number; }
    template <class T> float16& operator*=(const T& number) { return *this = *this * number; }
    template <class T> float16& operator/=(const T& number) { return *this = *this / number; }
};

inline float16 min(float16 x, float16 y) { return fminf(x, y); }
inline float16 max(float16 x, float16 y) { return fmaxf(x, y); }
inline int isnan(float16 x) { return isnan(float(x)); }
inline int isinf(float16 x) { return isinf(float(x)); }
inline int isfinite(float16 x) { return isfinite(float(x)); }
