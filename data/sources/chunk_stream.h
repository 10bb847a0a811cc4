// A chunk's inflated bytes, a window at a time. libdeflate is the faster, but takes only whole files. So zlib reads
// those that are too large, plain, joined or cut.
#pragma once

#include "base/bytes.h"
#include "formats/leela_chunk.h"

enum { CHUNK_WINDOW_BYTES = 256 << 10 };

typedef enum { CHUNK_SOUND, CHUNK_CUT, CHUNK_DAMAGED, CHUNK_UNREADABLE, CHUNK_NO_MEMORY } ChunkEnding;

// Zeroed it is closed; opening a used one reuses its memory.
typedef struct {
    struct gzFile_s *file; // NULL if the chunk was inflated whole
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
ChunkEnding chunk_stream_close(ChunkStream *stream);
void chunk_stream_free(ChunkStream *stream);
