/* Saves and restores what a call preserves on Windows: registers, the floating-point control
 * settings, and the fields in which a thread describes its stack. platform/host/context.h declares
 * these functions. The switch keeps no shadow stack, so do not link with /CETCOMPAT. */

#define FUNCTION(name) \
    .p2align 4; .globl name; .def name; .scl 2; .type 32; .endef; name: .seh_proc name
#define END(name) .seh_endproc

/* The fields of the thread's environment block. */
#define EXCEPTION_LIST %gs:0
#define STACK_BASE %gs:8
#define STACK_LIMIT %gs:16
#define STACK_MAPPING %gs:0x1478

/* Below its pushed registers a context keeps xmm6 to xmm15, those four fields, and padding. */
#define FIELDS 160
#define FRAME (FIELDS + 32 + 8)

/* The size of stack.c's `header`, which ends a stack's highest page. */
#define HEADER_SIZE 64

/* A floating-point mode is MXCSR in its low half, and the x87 control word above that. */
#define MXCSR_CONTROL 0xffc0

/* The linker sorts these sections by name: see own_code.h. */
    .globl sley__code_begin, sley__code_end
    .section .text$sley_begin, "xr"
sley__code_begin: int3
    .section .text$sley_end, "xr"
sley__code_end: int3
    .section .text$sley_code, "xr"

.macro store_fp_mode base
    stmxcsr 8(\base)
    fnstcw 12(\base)
.endm

/* Loads the mode of `context`, unless that at 8(base) is the same. Loading is much the slower. */
.macro follow_fp_mode context, base
    mov 8(\base), %r10d
    xor 8(\context), %r10d
    movzwl 12(\base), %r11d
    and $MXCSR_CONTROL, %r10d
    xor 12(\context), %r11w
    or %r11d, %r10d
    jz 1f
    ldmxcsr 8(\context)
    fldcw 12(\context)
1:
.endm

.macro copy from, to
    mov \from, %r10
    mov %r10, \to
.endm

.macro leave_context
    .irp name, rbp, rbx, rdi, rsi, r12, r13, r14, r15
    push %\name
    .seh_pushreg %\name
    .endr
    sub $FRAME, %rsp
    .seh_stackalloc FRAME
    .irp n, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps %xmm\n, (\n - 6) * 16(%rsp)
    .seh_savexmm %xmm\n, (\n - 6) * 16
    .endr
    .seh_endprologue
    copy EXCEPTION_LIST, FIELDS(%rsp)
    copy STACK_BASE, FIELDS+8(%rsp)
    copy STACK_LIMIT, FIELDS+16(%rsp)
    copy STACK_MAPPING, FIELDS+24(%rsp)
    mov %rsp, (%rcx)
    store_fp_mode %rcx
.endm

.macro enter_context context
    mov (\context), %rsp
    copy FIELDS(%rsp), EXCEPTION_LIST
    copy FIELDS+8(%rsp), STACK_BASE
    copy FIELDS+16(%rsp), STACK_LIMIT
    copy FIELDS+24(%rsp), STACK_MAPPING
    .irp n, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps (\n - 6) * 16(%rsp), %xmm\n
    .endr
    add $FRAME, %rsp
    .irp name, r15, r14, r13, r12, rsi, rdi, rbx, rbp
    pop %\name
    .endr
.endm

/* Notes in the header how far the stack has grown, for its next user, and goes on with `context`. */
.macro finish_stack context
    mov STACK_BASE, %r11
    copy STACK_LIMIT, (%r11)
    store_fp_mode %rsp
    follow_fp_mode \context, %rsp
    enter_context \context
.endm

/* A `ret` would be predicted from the calls of the stack that was left, and so wrongly. */
.macro resume
    pop %rcx
    jmp *%rcx
.endm

FUNCTION(sley__swap)
    leave_context
    .globl sley__context_left
sley__context_left:
    mov %r8, %rax
    follow_fp_mode %rdx, %rcx
    enter_context %rdx
    resume
END(sley__swap)

FUNCTION(sley__jump)
    .seh_endprologue
    mov %rdx, %rax
    finish_stack %rcx
    resume
END(sley__jump)

FUNCTION(sley__call_on)
    leave_context
    mov %rcx, %rbx
    lea -1(%rdx), %rax
    or $4095, %rax
    sub $HEADER_SIZE - 1, %rax
    movq $-1, EXCEPTION_LIST
    mov %rax, STACK_BASE
    copy (%rax), STACK_LIMIT
    copy 8(%rax), STACK_MAPPING
    mov %rdx, %rsp
    push $0 /* Backtraces end here. */
    jmp sley__outermost_frame
END(sley__call_on)

FUNCTION(sley__outermost_frame)
    sub $40, %rsp
    .seh_stackalloc 40
    .seh_endprologue
    .seh_handler sley__on_unhandled_exception, @except
    mov %r9, %rcx
    call *%r8
    finish_stack %rbx
    ret
END(sley__outermost_frame)

FUNCTION(sley__fp_mode_get)
    .seh_endprologue
    store_fp_mode %rsp
    mov 8(%rsp), %eax
    and $MXCSR_CONTROL, %eax
    movzwl 12(%rsp), %edx
    shl $32, %rdx
    or %rdx, %rax
    ret
END(sley__fp_mode_get)

FUNCTION(sley__fp_mode_set)
    .seh_endprologue
    mov %rcx, 8(%rsp)
    ldmxcsr 8(%rsp)
    fldcw 12(%rsp)
    ret
END(sley__fp_mode_set)
