/* Saves and restores what a call preserves: registers, and the floating-point control settings.
 * platform/host/context.h declares these functions.
 *
 * A linker keeps a program's branch protection only if every object claims it, so the note at the
 * end claims IBT and BTI. Each function begins with a landing pad, and a switch resumes by
 * `notrack jmp` or `ret`, which need none. It claims no shadow stack: the switch keeps none. */

#define FUNCTION(name) \
    .p2align 4; .globl name; .hidden name; .type name, %function; name: .cfi_startproc; LANDING_PAD
#define END(name) .cfi_endproc; .size name, . - name

    .text

#if defined(__x86_64__)

.macro keep register
    push \register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset \register, 0
.endm

.macro restore register
    pop \register
    .cfi_adjust_cfa_offset -8
    .cfi_restore \register
.endm

/* A floating-point mode is MXCSR in its low half, and the x87 control word above that. */
#define MXCSR_CONTROL 0xffc0

.macro store_fp_mode at, base
    stmxcsr \at(\base)
    fnstcw \at + 4(\base)
.endm

/* Loads the mode of `context`, unless that at `at(base)` is the same. Loading is much the slower. */
.macro follow_fp_mode context, at, base
    mov \at(\base), %ecx
    xor 8(\context), %ecx
    movzwl \at + 4(\base), %edx
    and $MXCSR_CONTROL, %ecx
    xor 12(\context), %dx
    or %edx, %ecx
    jnz 8f
7:
.endm

.macro load_fp_mode context
8:  ldmxcsr 8(\context)
    fldcw 12(\context)
    jmp 7b
.endm

.macro leave_context
    keep %rbp; keep %rbx; keep %r12; keep %r13; keep %r14; keep %r15
    mov %rsp, (%rdi)
    store_fp_mode 8, %rdi
.endm

.macro enter_context context
    mov (\context), %rsp
    restore %r15; restore %r14; restore %r13; restore %r12; restore %rbx; restore %rbp
.endm

/* A `ret` would be predicted from the calls of the stack that was left, and so wrongly. */
.macro resume
    pop %rcx
    .cfi_adjust_cfa_offset -8
    .cfi_register rip, rcx
    notrack jmp *%rcx
.endm

#define LANDING_PAD endbr64
#define FEATURES_PROPERTY 0xc0000002 /* GNU_PROPERTY_X86_FEATURE_1_AND */

FUNCTION(sley__swap)
    leave_context
    mov %rdx, %rax
    follow_fp_mode %rsi, 8, %rdi
    .cfi_remember_state
    enter_context %rsi
    resume
    .cfi_restore_state
    load_fp_mode %rsi
END(sley__swap)

FUNCTION(sley__jump)
    .cfi_undefined rip
    mov %rsi, %rax
    store_fp_mode -8, %rsp
    follow_fp_mode %rdi, -8, %rsp
    .cfi_adjust_cfa_offset 48
    enter_context %rdi
    resume
    load_fp_mode %rdi
END(sley__jump)

FUNCTION(sley__call_on)
    leave_context
    .cfi_undefined rip /* Backtraces end here. */
    mov %rdi, %rbx
    mov %rsi, %rsp
    xor %ebp, %ebp
    mov %rcx, %rdi
    call *%rdx
    store_fp_mode -8, %rsp
    follow_fp_mode %rbx, -8, %rsp
    enter_context %rbx
    ret
    load_fp_mode %rbx
END(sley__call_on)

FUNCTION(sley__fp_mode_get)
    store_fp_mode -8, %rsp
    mov -8(%rsp), %eax
    and $MXCSR_CONTROL, %eax
    movzwl -4(%rsp), %edx
    shl $32, %rdx
    or %rdx, %rax
    ret
END(sley__fp_mode_get)

FUNCTION(sley__fp_mode_set)
    mov %rdi, -8(%rsp)
    ldmxcsr -8(%rsp)
    fldcw -4(%rsp)
    ret
END(sley__fp_mode_set)

FUNCTION(sley__call_as)
    push %rbx
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %rbx, 0
    mov (%rdi), %rbx
    .cfi_remember_state
    .cfi_def_cfa %rbx, 56
    .cfi_offset %rbp, -16; .cfi_offset %rbx, -24; .cfi_offset %r12, -32
    .cfi_offset %r13, -40; .cfi_offset %r14, -48; .cfi_offset %r15, -56
    mov %rdx, %rdi
    call *%rsi
    .cfi_restore_state
    restore %rbx
    ret
END(sley__call_as)

#elif defined(__aarch64__)

#define LANDING_PAD hint 34 /* bti c */
#define FEATURES_PROPERTY 0xc0000000 /* GNU_PROPERTY_AARCH64_FEATURE_1_AND */

.macro each_pair instruction
    \instruction x29, x30, [sp]
    \instruction x19, x20, [sp, 16]
    \instruction x21, x22, [sp, 32]
    \instruction x23, x24, [sp, 48]
    \instruction x25, x26, [sp, 64]
    \instruction x27, x28, [sp, 80]
    \instruction d8, d9, [sp, 96]
    \instruction d10, d11, [sp, 112]
    \instruction d12, d13, [sp, 128]
    \instruction d14, d15, [sp, 144]
.endm

.macro leave_context
    sub sp, sp, 160
    .cfi_adjust_cfa_offset 160
    each_pair stp
    .cfi_rel_offset x29, 0
    .cfi_rel_offset x30, 8
    mov x9, sp
    mrs x10, fpcr
    stp x9, x10, [x0]
.endm

.macro enter_context context
    ldp x9, x10, [\context]
    mrs x11, fpcr
    cmp x10, x11
    b.eq 1f
    msr fpcr, x10
1:  mov sp, x9
    each_pair ldp
    add sp, sp, 160
    .cfi_adjust_cfa_offset -160
    ret
.endm

FUNCTION(sley__swap)
    leave_context
    mov x0, x2
    enter_context x1
END(sley__swap)

FUNCTION(sley__jump)
    .cfi_undefined x30
    mov x2, x0
    mov x0, x1
    .cfi_adjust_cfa_offset 160
    enter_context x2
END(sley__jump)

FUNCTION(sley__call_on)
    leave_context
    .cfi_undefined x30 /* Backtraces end here. */
    mov x19, x0
    mov sp, x1
    mov x29, xzr
    mov x0, x3
    blr x2
    enter_context x19
END(sley__call_on)

FUNCTION(sley__fp_mode_get)
    mrs x0, fpcr
    ret
END(sley__fp_mode_get)

FUNCTION(sley__fp_mode_set)
    msr fpcr, x0
    ret
END(sley__fp_mode_set)

FUNCTION(sley__call_as)
    stp x19, x30, [sp, -16]!
    .cfi_adjust_cfa_offset 16
    .cfi_rel_offset x19, 0
    .cfi_rel_offset x30, 8
    ldr x19, [x0]
    .cfi_remember_state
    .cfi_def_cfa x19, 160
    .cfi_offset x29, -160; .cfi_offset x30, -152; .cfi_offset x19, -144; .cfi_offset x20, -136
    .cfi_offset x21, -128; .cfi_offset x22, -120; .cfi_offset x23, -112; .cfi_offset x24, -104
    .cfi_offset x25, -96; .cfi_offset x26, -88; .cfi_offset x27, -80; .cfi_offset x28, -72
    mov x0, x2
    blr x1
    .cfi_restore_state
    ldp x19, x30, [sp], 16
    .cfi_adjust_cfa_offset -16
    .cfi_restore x19
    .cfi_restore x30
    ret
END(sley__call_as)

#else
#error "sley runs on x86-64 and aarch64"
#endif

    .section .note.gnu.property, "a", %note
    .p2align 3
    .long 4, 16, 5 /* The sizes of the owner's name and of the property; NT_GNU_PROPERTY_TYPE_0. */
    .asciz "GNU"
    .long FEATURES_PROPERTY, 4, 1, 0 /* Its size, bit 0 (IBT or BTI), and padding. */

    .section .note.GNU-stack, "", %progbits
