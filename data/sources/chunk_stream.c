#include "data/sources/chunk_stream.h"

#include "base/file.h"
#include <libdeflate.h>

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { GZIP_FIXED_HEADER = 10, GZIP_HAS_NAME = 8 };

typedef struct {
    uint32_t checksum, size; // of the inflated bytes
} GzipTrailer;

static void unmap(ChunkStream *stream) {
    if (stream->mapped)
        munmap(stream->whole, stream->mapped);
    stream->whole = NULL;
    stream->mapped = 0;
}

void chunk_stream_free(ChunkStream *stream) {
    unmap(stream);
    bytes_free(&stream->window);
}

// Not from malloc, which would keep blocks of this size after they are freed.
static bool map_at_least(ChunkStream *stream, size_t size) {
    if (size <= stream->mapped)
        return true;
    unmap(stream);
    const size_t rounded = round_up(size, HUGE_PAGE);
    void *const memory = mmap(NULL, rounded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    if (size > CHUNK_WINDOW_BYTES)
        madvise(memory, rounded, MADV_HUGEPAGE);
    stream->whole = memory;
    stream->mapped = rounded;
    return true;
}

// Of a gzip header as leelaz, gzip and Python write it, with at most a name; 0 for anything else.
static size_t header_size(int descriptor) {
    uint8_t head[GZIP_FIXED_HEADER + NAME_MAX + 1];
    const ssize_t got = pread(descriptor, head, sizeof head, 0);
    if (got < GZIP_FIXED_HEADER || memcmp(head, "\x1f\x8b\x08", 3) != 0 || head[3] & ~GZIP_HAS_NAME)
        return 0;
    if (!head[3])
        return GZIP_FIXED_HEADER;
    const uint8_t *const name_end = memchr(head + GZIP_FIXED_HEADER, 0, (size_t)got - GZIP_FIXED_HEADER);
    return name_end ? (size_t)(name_end + 1 - head) : 0;
}

// True if the file is one complete gzip member that fits. The descriptor does not move. The checksum is left to the
// windows, where it brings the bytes into the cache for the reader.
static bool inflate_whole(ChunkStream *stream, int descriptor, size_t room) {
    const size_t header = room ? header_size(descriptor) : 0;
    struct stat status;
    GzipTrailer trailer;
    Error ignored;
    if (!header || fstat(descriptor, &status) != 0 || (size_t)status.st_size < header + sizeof trailer)
        return false;
    const size_t packed = (size_t)status.st_size - header - sizeof trailer;
    if (!read_exactly(descriptor, &trailer, sizeof trailer, header + packed, &ignored) ||
        trailer.size + packed > room || !map_at_least(stream, trailer.size + packed) ||
        !read_exactly(descriptor, stream->whole + trailer.size, packed, header, &ignored))
        return false;
    stream->whole_size = trailer.size;
    stream->stored_checksum = trailer.checksum;
    stream->checksum = 0;
    struct libdeflate_decompressor *const inflater = libdeflate_alloc_decompressor();
    if (!inflater)
        return false;
    size_t used = 0;
    const enum libdeflate_result result = libdeflate_deflate_decompress_ex(
        inflater, stream->whole + trailer.size, packed, stream->whole, trailer.size, &used, NULL);
    libdeflate_free_decompressor(inflater);
    return result == LIBDEFLATE_SUCCESS && used == packed;
}

bool chunk_stream_open(ChunkStream *stream, int descriptor, size_t room, LeelaReader *reader) {
    stream->damaged = false;
    const bool whole = inflate_whole(stream, descriptor, room);
    stream->file = !whole && bytes_resize(&stream->window, CHUNK_WINDOW_BYTES) ? gzdopen(descriptor, "rb") : NULL;
    if (!stream->file)
        close(descriptor);
    const uint8_t *const start = whole ? stream->whole : stream->window.data;
    *reader = (LeelaReader){start, start, false};
    return whole || stream->file;
}

// Both ways give the same windows, so that even a record too long for one is read alike.
bool chunk_stream_refill(ChunkStream *stream, LeelaReader *reader) {
    if (stream->file) {
        uint8_t *const window = stream->window.data;
        const size_t kept = (size_t)(reader->end - reader->at);
        memmove(window, reader->at, kept);
        const int got = gzread(stream->file, window + kept, (unsigned)(CHUNK_WINDOW_BYTES - kept));
        reader->at = window;
        reader->end = window + kept + (got > 0 ? got : 0);
    } else {
        const uint8_t *const fresh = reader->end, *const end = stream->whole + stream->whole_size;
        reader->end = reader->at + min_size((size_t)(end - reader->at), CHUNK_WINDOW_BYTES);
        stream->checksum = libdeflate_crc32(stream->checksum, fresh, (size_t)(reader->end - fresh));
        stream->damaged = reader->end == end && stream->checksum != stream->stored_checksum;
    }
    return reader->end - reader->at == CHUNK_WINDOW_BYTES;
}

int chunk_stream_close(ChunkStream *stream) {
    int code = stream->damaged ? Z_DATA_ERROR : Z_OK;
    if (stream->file) {
        gzerror(stream->file, &code);
        gzclose(stream->file);
        stream->file = NULL;
    }
    return code;
}
