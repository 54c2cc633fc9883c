// What nvcc's own headers bring into every file, and NVRTC's do not.
#pragma once
#include <limits.h>
#include <math.h>
#include <stdlib.h>
namespace std {}
