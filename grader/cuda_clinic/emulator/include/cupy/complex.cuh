// Stands in for CuPy's header of this name, with the CUDA toolkit's own complex numbers.
#pragma once

#include <cuda/std/complex>

using cuda::std::complex;

namespace thrust {
using cuda::std::abs, cuda::std::arg, cuda::std::complex, cuda::std::conj, cuda::std::norm, cuda::std::polar;
using cuda::std::cos, cuda::std::exp, cuda::std::log, cuda::std::pow, cuda::std::sin, cuda::std::sqrt;
}
