; The native part of the stand-in libcudart. It sends a call's argument registers and stack to the server, and then
; does as the replies say: call a function of the program, or return. forwarder.py describes the messages.

%Data = type { i64, i32, [64 x i8] }  ; a token of this loading of the library; the key of a %Thread; spare bytes
%Request = type { ptr, i64, ptr, ptr, [6 x i64], [10 x i64] }
%Configuration = type { { i64, i32 }, { i64, i32 }, i64, i64 }  ; grid, block, shared bytes and stream of a <<<>>>
; A thread's socket, the process that opened it, a stack of configurations, and whether a call has returned other than 0.
%Thread = type { i32, i32, i8, [256 x %Configuration], i1 }

@data = external hidden global %Data
@variable = private constant [20 x i8] c"TRACESTUDIO_RUNTIME\00"
@no_server = private constant [63 x i8] c"This libcudart works only while `tracestudio run` is serving.\0A\00"

declare ptr @calloc(i64, i64) nonlazybind
declare i32 @close(i32) nonlazybind
declare i32 @connect(i32, ptr, i32) nonlazybind
declare ptr @dlsym(ptr, ptr) nonlazybind
declare ptr @__errno_location() nonlazybind
declare void @_exit(i32) nonlazybind
declare void @free(ptr) nonlazybind
declare ptr @getenv(ptr) nonlazybind
declare i32 @getpid() nonlazybind
declare ptr @pthread_getspecific(i32) nonlazybind
declare i32 @pthread_key_create(ptr, ptr) nonlazybind
declare i32 @pthread_setspecific(i32, ptr) nonlazybind
declare i64 @recv(i32, ptr, i64, i32) nonlazybind
declare i64 @send(i32, ptr, i64, i32) nonlazybind
declare i32 @socket(i32, i32, i32) nonlazybind
declare ptr @strncpy(ptr, ptr, i64) nonlazybind
declare i64 @write(i32, ptr, i64) nonlazybind
declare i64 @llvm.readcyclecounter()

define hidden void @init() {
  %token = call i64 @llvm.readcyclecounter()
  store i64 %token, ptr @data
  call i32 @pthread_key_create(ptr getelementptr (%Data, ptr @data, i32 0, i32 1), ptr @end_thread)
  ret void
}

define internal void @end_thread(ptr %thread) {
  %socket = load i32, ptr %thread
  call i32 @close(i32 %socket)
  call void @free(ptr %thread)
  ret void
}

define internal void @give_up() {
  call i64 @write(i32 2, ptr @no_server, i64 62)
  call void @_exit(i32 1)
  unreachable
}

define internal ptr @this_thread() {
  %key = load i32, ptr getelementptr (%Data, ptr @data, i32 0, i32 1)
  %known = call ptr @pthread_getspecific(i32 %key)
  %is_new = icmp eq ptr %known, null
  br i1 %is_new, label %create, label %found
found:
  ret ptr %known
create:
  %thread = call ptr @calloc(i64 1, i64 ptrtoint (ptr getelementptr (%Thread, ptr null, i32 1) to i64))
  store i32 -1, ptr %thread
  call i32 @pthread_setspecific(i32 %key, ptr %thread)
  ret ptr %thread
}

; Each thread has its own socket, and opens another after a fork.
define internal i32 @this_socket() {
  %address = alloca [110 x i8]
  %thread = call ptr @this_thread()
  %known = load i32, ptr %thread
  %opener_at = getelementptr %Thread, ptr %thread, i32 0, i32 1
  %opener = load i32, ptr %opener_at
  %process = call i32 @getpid()
  %is_ours = icmp eq i32 %opener, %process
  br i1 %is_ours, label %found, label %find_server
found:
  ret i32 %known
find_server:
  call i32 @close(i32 %known)
  %name = call ptr @getenv(ptr @variable)
  %is_unset = icmp eq ptr %name, null
  br i1 %is_unset, label %fail, label %open
open:
  %socket = call i32 @socket(i32 1, i32 524293, i32 0)     ; AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC
  store i32 %socket, ptr %thread
  store i32 %process, ptr %opener_at
  store i32 1, ptr %address                                ; AF_UNIX, and the zero that begins an abstract name
  %name_at = getelementptr i8, ptr %address, i32 3
  call ptr @strncpy(ptr %name_at, ptr %name, i64 107)
  %failure = call i32 @connect(i32 %socket, ptr %address, i32 110)
  %is_open = icmp eq i32 %failure, 0
  br i1 %is_open, label %opened, label %fail
opened:
  ret i32 %socket
fail:
  call void @give_up()
  unreachable
}

define internal void @exchange(i32 %socket, ptr %request, ptr %reply) {
  call i64 @send(i32 %socket, ptr %request, i64 160, i32 16384)  ; MSG_NOSIGNAL
  br label %wait
wait:
  %received = call i64 @recv(i32 %socket, ptr %reply, i64 56, i32 0)
  switch i64 %received, label %fail [i64 56, label %done  i64 -1, label %check]
check:
  %error_at = call ptr @__errno_location()
  %error = load i32, ptr %error_at
  %is_signal = icmp eq i32 %error, 4                       ; EINTR
  br i1 %is_signal, label %wait, label %fail
fail:
  call void @give_up()
  unreachable
done:
  ret void
}

define hidden i64 @forward(ptr nest %number, [6 x i64] %registers, [10 x i64] %stack) {
  %request = alloca %Request
  %reply = alloca { ptr, [6 x i64] }
  %token = load i64, ptr @data
  %with_number = insertvalue %Request poison, ptr %number, 0
  %with_token = insertvalue %Request %with_number, i64 %token, 1
  %with_dlsym = insertvalue %Request %with_token, ptr @dlsym, 2
  %with_spare = insertvalue %Request %with_dlsym, ptr getelementptr (%Data, ptr @data, i32 0, i32 2), 3
  %with_registers = insertvalue %Request %with_spare, [6 x i64] %registers, 4
  %whole = insertvalue %Request %with_registers, [10 x i64] %stack, 5
  store %Request %whole, ptr %request
  %socket = call i32 @this_socket()
  br label %ask
ask:
  call void @exchange(i32 %socket, ptr %request, ptr %reply)
  %function = load ptr, ptr %reply
  %arguments_at = getelementptr i64, ptr %reply, i32 1
  %arguments = load [6 x i64], ptr %arguments_at
  %is_return = icmp eq ptr %function, null
  br i1 %is_return, label %return, label %obey
obey:
  %result = call i64 %function([6 x i64] %arguments)
  %report = insertvalue [2 x i64] [i64 -1, i64 0], i64 %result, 1
  store [2 x i64] %report, ptr %request
  br label %ask
return:
  %value = extractvalue [6 x i64] %arguments, 0
  %failed_at = call ptr @has_failed()
  %failed_before = load i1, ptr %failed_at
  %fails = icmp ne i64 %value, 0
  %failed = or i1 %failed_before, %fails
  store i1 %failed, ptr %failed_at
  ret i64 %value
}

define internal ptr @has_failed() {
  %thread = call ptr @this_thread()
  %at = getelementptr %Thread, ptr %thread, i32 0, i32 4
  ret ptr %at
}

; Programs ask for the last error after every launch. While all calls succeed there is none.
define hidden i64 @last_error(ptr nest %number) {
  %failed_at = call ptr @has_failed()
  %failed = load i1, ptr %failed_at
  br i1 %failed, label %ask, label %none
ask:
  store i1 false, ptr %failed_at
  %error = call i64 @forward(ptr nest %number, [6 x i64] zeroinitializer, [10 x i64] zeroinitializer)
  ret i64 %error
none:
  ret i64 0
}

; The two halves of <<<>>> stay here, which saves two of a launch's three round trips.
define hidden i32 @push_configuration(%Configuration %configuration) {
  %thread = call ptr @this_thread()
  %count_at = getelementptr %Thread, ptr %thread, i32 0, i32 2
  %count = load i8, ptr %count_at
  %index = zext i8 %count to i32
  %top = getelementptr %Thread, ptr %thread, i32 0, i32 3, i32 %index
  store %Configuration %configuration, ptr %top
  %more = add i8 %count, 1
  store i8 %more, ptr %count_at
  ret i32 0
}

define hidden i32 @pop_configuration(ptr %grid_at, ptr %block_at, ptr %shared_at, ptr %stream_at) {
  %thread = call ptr @this_thread()
  %count_at = getelementptr %Thread, ptr %thread, i32 0, i32 2
  %count = load i8, ptr %count_at
  %fewer = sub i8 %count, 1
  store i8 %fewer, ptr %count_at
  %index = zext i8 %fewer to i32
  %top = getelementptr %Thread, ptr %thread, i32 0, i32 3, i32 %index
  %pushed = load %Configuration, ptr %top
  %grid = extractvalue %Configuration %pushed, 0
  %block = extractvalue %Configuration %pushed, 1
  %shared = extractvalue %Configuration %pushed, 2
  %stream = extractvalue %Configuration %pushed, 3
  store { i64, i32 } %grid, ptr %grid_at, align 4
  store { i64, i32 } %block, ptr %block_at, align 4
  store i64 %shared, ptr %shared_at
  store i64 %stream, ptr %stream_at
  ret i32 0
}
