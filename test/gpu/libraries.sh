# shellcheck shell=bash
# shellcheck disable=SC2016 # the programs for jq have variables of their own
# Where NVIDIA's libraries are found. The copies are small libraries that pass their calls on to the stand-ins.
# shellcheck source=test/support/gpu.sh
. "$ROOT/test/support/gpu.sh"

readonly ODD='a b[c]*?' # a name that a shell or glob would misread

# compile FILE FLAGS...: a library from the source on standard input.
compile() {
  mkdir -p "${1%/*}"
  "${CC:-cc}" -x c - -x none -shared -fPIC -Wl,-soname,"${1##*/}" -o "$@"
}

# A machine with a driver and a card, but with no Python and none of this machine's own libraries.
use_bare_machine() {
  use_stand_ins
  HERE=$(pwd -P)
  CUDA=$(quick_jq -r '.toolkit | split(".")[0]' build.json)
  OTHER_CUDA=$((CUDA == 12 ? 13 : 12))
  mkdir driver bin
  cp "$CTRAIN_CUDA_PATH/stand_in.so" driver/libcuda.so.1
  export CTRAIN_CUDA_PATH=$HERE/driver STAND_IN_DRIVER=13000 HOME=$HERE/home
  unset CUDA_HOME CONDA_PREFIX VIRTUAL_ENV PYTHONPATH PYTHONUSERBASE PYTHONNOUSERSITE LD_LIBRARY_PATH
  # The dynamic linker asks this before it opens a file. The stand-in still gets the real cuDNN, for planning.
  compile "$HERE/hide.so" -D_GNU_SOURCE -DHERE="\"$HERE/\"" <<'END'
#include <link.h>
#include <string.h>
unsigned la_version(unsigned version) { return version; }
char *la_objsearch(const char *path, uintptr_t *asker, unsigned stage) {
    const int nvidias = strstr(path, "/libcudnn.so") || strstr(path, "/libcublas.so") || strstr(path, "/libnccl.so");
    const int named = stage == LA_SER_ORIG && !strstr(path, "/usr/local/cuda/"); // under ASan, the asker is ASan
    const int allowed = named || strstr(path, HERE) || strstr(((struct link_map *)*asker)->l_name, HERE);
    return nvidias && !allowed ? NULL : (char *)path;
}
END
}

# make_copy FILE FLAGS...
make_copy() { compile "$@" -Wl,--no-as-needed "$HERE/driver/libcuda.so.1"; }

# make_cudnn FOLDER CUDA [VERSION]. As in the real one, the parts are found by name, and the first never unloads.
# Since they have the names of the real parts, this one opens a card but cannot plan.
make_cudnn() {
  compile "$1/libcudnn_graph.so.9" -Wl,-z,nodelete <<END
unsigned long version(void) { return ${3:-91000}; }
unsigned long cuda(void) { return ${2}000; }
END
  compile "$1/libcudnn_engines_precompiled.so.9" <<<"unsigned long version(void) { return ${3:-91000}; }"
  # shellcheck disable=SC2016
  make_copy "$1/libcudnn.so.9" -Wl,--enable-new-dtags,-rpath,'$ORIGIN' -ldl <<'END'
#include <dlfcn.h>
#include <stdlib.h>
static unsigned long ask(const char *file, const char *name) {
    void *part = dlopen(file, RTLD_NOW);
    if (!part)
        abort();
    return ((unsigned long (*)(void))dlsym(part, name))();
}
unsigned long cudnnGetVersion(void) { return ask("libcudnn_graph.so.9", "version"); }
unsigned long cudnnGetCudartVersion(void) { return ask("libcudnn_graph.so.9", "cuda"); }
int cudnnCreate(void **handle) {
    *handle = handle;
    return ask("libcudnn_engines_precompiled.so.9", "version") != cudnnGetVersion();
}
int cudnnSetStream(void *handle, void *stream) { return 0; }
int cudnnDestroy(void *handle) { return 0; }
const char *cudnnGetErrorString(int status) { return "parts of two versions"; }
void cudnnGetLastErrorString(char *text, size_t size) { *text = 0; }
END
}

# make_wheels FOLDER [CUDA]: as pip lays them out.
make_wheels() {
  local cuda=${2:-$CUDA} folders=([12]=cublas [13]=cu13)
  make_cudnn "$1/nvidia/cudnn/lib" "$cuda"
  make_copy "$1/nvidia/${folders[cuda]}/lib/libcublas.so.$cuda" </dev/null
  make_copy "$1/nvidia/nccl/lib/libnccl.so.2" </dev/null
}

# The real Python's path, in $PYTHON.
need_python() {
  need python3
  PYTHON=$(python3 -c 'import os, sys; print(os.path.realpath(sys.executable))')
}

# make_venv FOLDER FLAGS...: sets $SITE.
make_venv() {
  "$PYTHON" -m venv --without-pip "$@" || skip "needs Python's venv"
  SITE=$("$1/bin/python3" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
}

# shim PYTHON: stands for pyenv's, and counts its runs in ./asked.
shim() {
  printf '#!/bin/sh\necho >>"%s/asked"\necho Welcome\nexec "%s" "$@"\n' "$HERE" "$1" >bin/python3
  chmod +x bin/python3
}

# Runs ctrain with ./bin, or $ON_PATH, as its whole PATH.
bare() { LD_AUDIT=$HERE/hide.so PATH=${ON_PATH:-$HERE/bin} "$CTRAIN" "$@"; }

survey() { succeeds bare devices --json; }

detail() { quick_jq -r --arg name "$1" '.libraries[] | select(.name == $name).detail' stdout; }

assert_found_in() {
  local name
  survey
  assert_json stdout '.[0].gpus[0].usable'
  for name in cuBLAS cuDNN NCCL; do
    [[ $(detail $name) = "$1"/* ]] || fail "$name is not from $1: $(detail $name)"
  done
}

assert_not_found() {
  survey
  assert_json stdout '.[0] | (.gpus[0].usable | not) and ([.libraries[1, 2, 4].version] == [null, null, null])'
}

test_a_venv_that_is_first_on_the_path_needs_no_setting() {
  use_bare_machine
  need_python
  make_venv "$HERE/$ODD"
  make_wheels "$SITE"
  assert_not_found
  assert_contains stdout 'there is no python3 on the PATH' CTRAIN_CUDA_PATH
  export ON_PATH=$HERE/$ODD/bin
  assert_found_in "$SITE"
  rm "$SITE"/nvidia/cudnn/lib/*
  make_copy "$SITE/nvidia/cudnn/lib/libcudnn.so.9" </dev/null
  tiny_config >net.ini
  succeeds bare -c net.ini -o run --device cuda --deterministic --steps 2
}

test_python_is_asked_once_through_a_shim_for_all_its_folders() {
  use_bare_machine
  need_python
  make_venv "$HERE/venv" --system-site-packages
  shim "$HERE/venv/bin/python3"
  local users
  users=$(venv/bin/python3 -m site --user-site)
  make_wheels "$users"
  assert_found_in "$users"
  assert_equal "$(wc -l <asked)" 1
  # Any other folder that Python knows.
  mv "$users" dist-packages
  echo "$HERE/dist-packages" >"$SITE/more.pth"
  assert_found_in "$HERE/dist-packages"
  # Where some builds of PyTorch have them, and where conda does.
  mkdir -p "$SITE/torch/lib"
  mv dist-packages/nvidia/*/lib/* "$SITE/torch/lib"
  assert_found_in "$SITE/torch/lib"
  mv "$SITE"/torch/lib/* venv/lib
  assert_found_in "$HERE/venv"
}

test_variables_lead_to_the_wheels_without_python() {
  use_bare_machine
  shim /bin/false
  local site=$HERE/$ODD/lib/python3.12/site-packages
  make_wheels "$site"
  VIRTUAL_ENV=$HERE/$ODD assert_found_in "$site"
  CONDA_PREFIX=$HERE/$ODD assert_found_in "$site"
  PYTHONPATH=$HERE/absent::$site assert_found_in "$site"
  CTRAIN_CUDA_PATH+=$(printf ':%s' "$site"/nvidia/*/lib) assert_found_in "$site"
  [ ! -e asked ] || fail 'Python was asked'
  VIRTUAL_ENV="$HERE/a*" assert_not_found
  assert_contains stdout 'python3 did not say where its packages are'
}

test_python_is_left_alone_without_a_card() {
  use_bare_machine
  shim /bin/false
  STAND_IN_CARDS=0 assert_not_found
  CUDA_VISIBLE_DEVICES='' CTRAIN_CUDA_PATH='' assert_not_found
  tiny_config >net.ini
  succeeds bare -c net.ini -o run --device cpu --steps 1
  [ ! -e asked ] || fail 'Python was asked'
  succeeds bare -c net.ini -o other --steps 1
  assert_contains stderr 'using the CPU'
  assert_equal "$(wc -l <asked)" 1
}

test_nothing_is_taken_from_the_working_folder() {
  use_bare_machine
  need_python
  make_venv "$HERE/venv"
  make_wheels "$HERE"
  shim /bin/false
  mv bin/python3 .
  echo "open('imported', 'w')" | tee sitecustomize.py os.py site.py >sysconfig.py
  ON_PATH=:.:$HERE/venv/bin PYTHONPATH=:. assert_not_found
  assert_lacks stdout python3
  [[ ! -e asked && ! -e imported ]] || fail 'a file of the working folder ran'
}

test_a_python_that_hangs_is_ended() {
  use_bare_machine
  printf '#!/bin/sh\n%s 200 &\necho $! >sleeper\nwait\n' "$(command -v sleep)" >bin/python3
  chmod +x bin/python3
  local start=$SECONDS
  assert_not_found
  ((SECONDS - start < 25)) || fail "it took $((SECONDS - start)) s"
  assert_contains stdout 'python3 did not answer in time'
  ! grep -qs sleep "/proc/$(<sleeper)/cmdline" || fail 'its child is still there'
}

test_a_bad_copy_on_the_system_path_is_named_and_hides_no_good_one() {
  use_bare_machine
  make_wheels "$HERE/site"
  export LD_LIBRARY_PATH=$HERE/system
  local cublas=$HERE/system/libcublas.so.$CUDA cudnn=$HERE/system/libcudnn.so.9
  make_cudnn "$HERE/system" "$CUDA" 8907
  compile "$cublas" </dev/null
  make_copy "$HERE/system/libnccl.so.2" <<<'int ncclGetVersion(int *version) { return *version = 2708, 0; }'
  assert_not_found
  assert_contains stdout "$cublas lacks cublas" "$cudnn: it is 0.89.7" 'libnccl.so.2: it is too old'
  PYTHONPATH=$HERE/site assert_found_in "$HERE/site"

  rm system/libcudnn_graph.so.9
  echo 'a download that went wrong' >"$cublas"
  make_copy "$cudnn" <<<'unsigned long cudnnGetVersion(void) { __builtin_abort(); }'
  assert_not_found
  assert_contains stdout "$cublas: file too short" "$cudnn crashes"
  PYTHONPATH=$HERE/site assert_found_in "$HERE/site"
}

test_a_copy_for_another_cuda_comes_last() {
  use_bare_machine
  make_wheels "$HERE/own"
  make_wheels "$HERE/other" "$OTHER_CUDA"
  make_cudnn "$HERE/system" "$OTHER_CUDA" 90100
  LD_LIBRARY_PATH=$HERE/system PYTHONPATH=$HERE/own assert_found_in "$HERE/own"
  assert_json stdout '.[0].libraries[2].version == "9.10.0"'
  PYTHONPATH=$HERE/other assert_found_in "$HERE/other"
  assert_contains stdout "libcudnn.so.9, for CUDA $OTHER_CUDA" "libcublas.so.$OTHER_CUDA, for CUDA $OTHER_CUDA"

  make_cudnn "$HERE/system" 14
  LD_LIBRARY_PATH=$HERE/system survey
  [[ $(detail cuDNN) = *'is for CUDA 14, which the driver does not serve'* ]] || fail "$(detail cuDNN)"
}

test_a_named_copy_is_used_or_refused_but_never_passed_over() {
  use_bare_machine
  make_wheels "$HERE/site"
  export PYTHONPATH=$HERE/site CTRAIN_CUDA_PATH+=:$HERE/named
  make_cudnn "$HERE/named" "$OTHER_CUDA"
  survey
  assert_equal "$(detail cuDNN)" "$HERE/named/libcudnn.so.9, for CUDA $OTHER_CUDA"
  make_cudnn "$HERE/named" "$CUDA" 8907
  fails_with 1 "$HERE/named/libcudnn.so.9: it is" bare devices --self-test --device cuda
}
