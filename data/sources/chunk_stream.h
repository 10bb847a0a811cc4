// A chunk's inflated bytes, a window at a time. libdeflate is the faster, but takes only whole files. So zlib reads
// those that are too large, plain, joined or cut.
#pragma once

#include "base/bytes.h"
#include "formats/leela_chunk.h"

#include <zlib.h>

enum { CHUNK_WINDOW_BYTES = 256 << 10 };

// Zeroed it is closed; opening a used one reuses its memory.
typedef struct {
    gzFile file; // NULL if the chunk was inflated whole
    Bytes window;
    uint8_t *whole;
    size_t whole_size, mapped;
    uint32_t checksum, stored_checksum; // the first is of the windows so far
    bool damaged;
} ChunkStream;

// Takes over the descriptor, and inflates the file whole if that needs at most `room` bytes. `reader` gets an empty
// window. False if memory ran out.
bool chunk_stream_open(ChunkStream *stream, int descriptor, size_t room, LeelaReader *reader);
// Moves the window on to the first unread byte. False once the file has no more.
bool chunk_stream_refill(ChunkStream *stream, LeelaReader *reader);
// Z_OK, Z_BUF_ERROR for a file that is cut short, Z_DATA_ERROR for a damaged one, Z_ERRNO or Z_MEM_ERROR.
int chunk_stream_close(ChunkStream *stream);
void chunk_stream_free(ChunkStream *stream);
