// Weights in the form that a convolution's algorithm works on, kept from batch to batch. With few pixels, as for one
// image, making that form takes as long as the convolution.
#pragma once

#include "net/program.h"

// Whether the call should keep them, memory permitting.
bool prepared_is_wanted(const Program *program, const ConvCall *call);
// Once the algorithms are chosen: gives calls their parts of `memory`, as far as `room` goes, and returns the bytes
// taken. With NULL it only counts.
size_t prepared_lay_out(const Program *program, char *memory, size_t room);
// For when the weights have changed.
void prepared_forget(const Program *program);
