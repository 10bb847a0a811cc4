# shellcheck shell=bash disable=SC2034,SC2154 # the parts share their variables
# Records the machine, and finds out what the card offers.

card_is_absent=false precisions=(bf16 fp32 tf32)

# nvidia-smi ignores CUDA_VISIBLE_DEVICES.
IFS=, read -ra visible <<<"${CUDA_VISIBLE_DEVICES:-}"
readonly QUERY=(nvidia-smi "--id=${visible[CARD]:-$CARD}" '--format=csv,noheader,nounits')

has() { command -v "$1" >/dev/null; }

record_environment() {
  local name
  record "$(date -u '+%F %T UTC'), $(uname -srm), $(nproc) cores, $(getconf GNU_LIBC_VERSION 2>&1), bash $BASH_VERSION" \
    "$(grep -s PRETTY_NAME /etc/os-release)" "$(grep -s MemTotal /proc/meminfo)" "$(sha256sum "$CTRAIN")"
  for name in $(compgen -e); do
    case $name in
      *KEY* | *TOKEN* | *SECRET* | *PASS* | *AUTH* | *CREDENTIAL*) ;;
      CUDA* | CUDNN* | CUBLAS* | NCCL* | NVIDIA* | CTRAIN* | STAND_IN* | *TORCH* | TRITON* | PYTHON* | LD_* | OMP_* | \
        PATH | VIRTUAL_ENV | CONDA_PREFIX) record "$name=${!name}" ;;
    esac
  done
}

# Where `ctrain devices` crashes or hangs, the checks still run, since they may show why.
check_survey() {
  local problem
  record_environment
  attempt 'ctrain --version' 20 "$CTRAIN" --version
  if attempt 'ctrain devices' 70 "$CTRAIN" devices; then
    cat output
    if ! grep -q "^cuda:$CARD:" output; then
      card_is_absent=true
      not_run "$(grep -m 1 '^No GPU' output || echo "there is no card cuda:$CARD")"
    elif grep -A 1 "^cuda:$CARD:" output | grep 'fp32 only' >/dev/null; then
      precisions=(fp32)
    fi
    problem=$(sed -n "/^cuda:$CARD:/,/^\$/ s/^  unusable *//p" output)
    [ -z "$problem" ] || failed "$problem"
  fi
  attempt 'ctrain devices --json' 60 "$CTRAIN" devices --json
  if has nvidia-smi; then
    run 50 nvidia-smi
    run 100 nvidia-smi -q "${QUERY[1]}"
  fi
}
