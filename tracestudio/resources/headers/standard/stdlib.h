#pragma once
// malloc, free and abs are built into NVRTC.
#include <stddef.h>
#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define RAND_MAX 2147483647
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
