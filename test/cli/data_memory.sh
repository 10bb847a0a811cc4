# shellcheck shell=bash
# scripts/loader-memory.sh on less data.

test_memory_does_not_grow_with_a_database() {
  ! is_sanitized || skip 'sanitizers hold on to memory'
  succeeds "$ROOT/scripts/loader-memory.sh" lmdb 2000 2000
}

# Positions in which every move has visits are so large that these chunks more than fill a round.
test_memory_does_not_grow_with_chunks() {
  ! is_sanitized || skip 'sanitizers hold on to memory'
  local record
  record=$(printf '%091d\n' 0{,,,}{,,,} && echo 0 && printf '.00276 %.0s' {1..362} && printf '\n1')
  yes "$record" | head -n $((19 * 500)) | gzip -1 >chunk
  for number in {0..39}; do ln chunk "train.$number.gz"; done
  succeeds "$ROOT/scripts/loader-memory.sh" leela train 400
}
