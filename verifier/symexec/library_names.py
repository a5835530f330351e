"""The C library functions that LLVM knows by name, and may fold."""

from verifier.ir.function import Function
from verifier.ir.instructions import CallInst

#: Each also has a variant with the suffix `f`, and one with `l`.
_MATH_NAMES = """
    acos acosh asin asinh atan atan2 atanh cabs cbrt ceil copysign cos cosh erf exp exp10 exp2 expm1 fabs fdim
    floor fmax fmaximum_num fmin fminimum_num fmod frexp hypot ilogb ldexp log log10 log1p log2 logb modf nan
    nearbyint nextafter nexttoward pow remainder remquo rint round roundeven scalbln scalbn sin sincos sinh sqrt
    tan tanh tgamma trunc
"""
_OTHER_NAMES = """
    abort abs access aligned_alloc atexit atof atoi atol atoll bcmp bcopy bzero calloc chmod chown clearerr
    closedir ctermid execl execle execlp execv execvP execve execvp execvpe exit fclose fdopen feof ferror
    fflush ffs ffsl ffsll fgetc fgetc_unlocked fgetpos fgets fgets_unlocked fileno fiprintf flockfile fls flsl
    flsll fopen fopen64 fork fprintf fputc fputc_unlocked fputs fputs_unlocked fread fread_unlocked free fscanf
    fseek fseeko fseeko64 fsetpos fstat fstat64 fstatvfs fstatvfs64 ftell ftello ftello64 ftrylockfile
    funlockfile fwrite fwrite_unlocked getc getc_unlocked getchar getchar_unlocked getenv getitimer getlogin_r
    getpwnam gets gettimeofday htonl htons iprintf isascii isdigit labs lchown llabs lstat lstat64 malloc
    memalign memccpy memchr memcmp memcpy memmove mempcpy memrchr memset memset_pattern16 memset_pattern4
    memset_pattern8 mkdir mktime ntohl ntohs open open64 opendir pclose perror popen posix_memalign pread printf
    putc putc_unlocked putchar putchar_unlocked puts pvalloc pwrite qsort read readlink realloc reallocarray
    reallocf realpath remove rename rewind rmdir scanf setbuf setitimer setvbuf siprintf snprintf sprintf sscanf
    stat stat64 statvfs statvfs64 stpcpy stpncpy strcasecmp strcat strchr strcmp strcoll strcpy strcspn strdup
    strlcat strlcpy strlen strncasecmp strncat strncmp strncpy strndup strnlen strpbrk strrchr strspn strstr
    strtod strtof strtok strtok_r strtol strtold strtoll strtoul strtoull strxfrm system times tmpfile tmpfile64
    toascii uname ungetc unlink unsetenv utime utimes valloc vec_calloc vec_free vec_malloc vec_realloc vfprintf
    vfscanf vprintf vscanf vsnprintf vsprintf vsscanf wcslen write
"""
_NAMES = frozenset(
    [*_OTHER_NAMES.split(), *[name + suffix for name in _MATH_NAMES.split() for suffix in ("", "f", "l")]]
)
#: Reserved names, and the manglings of `operator new` and `operator delete`.
_PREFIXES = ("__", "_IO_", "_Zn", "_Zd", "_ZSt9terminate", "_Exit", "_exit", '"??', '"\\01')
_TARGETS_WITHOUT_LIBRARY = ("amdgcn", "r600", "nvptx")


def is_library_call(caller: Function, call: CallInst, callee: Function | None) -> bool:
    """Whether LLVM may assume the library's semantics for `call`, if it has the prototype of that function."""
    name, attributes = call.callee_name, call.call_site.function_attributes
    if callee is None or not (name in _NAMES or name.startswith(_PREFIXES)):
        return False
    if caller.module and caller.module.triple.startswith(_TARGETS_WITHOUT_LIBRARY):
        return False
    if "builtin" in attributes:
        return True
    is_disabled = not caller.attributes.strings.keys().isdisjoint(("no-builtins", f"no-builtin-{name}"))
    return not (is_disabled or "nobuiltin" in attributes or "nobuiltin" in callee.attributes)
