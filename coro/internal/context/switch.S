// The context switch, for x86-64 and AArch64.
//
//   void* weft_context_make(void* top, void* (*start)(void*), void* argument);
//     Lays out a stack as if it had been switched away from, and returns its stack pointer. If
//     `start` returns, it gives the stack pointer to resume.
//   void weft_context_switch(void** save, void* resume);
//     Pushes what the ABI says a callee preserves, stores the stack pointer in *save, and pops
//     the same from `resume`.
//   void weft_context_inspect(const void* suspended, void (*function)(void*), void* argument);
//     Calls `function` on the current stack, with unwind information that says it was called from
//     where `suspended` switched away. A backtrace taken in it is that context's.
//
// The stack pointer is valid at every instruction, so signals may arrive at any time.
//
// On x86-64 a new context is entered by a jump. So if it ends by resuming the context that started
// it, calls and returns have stayed paired, and the processor predicts all of that one's returns.

#define FUNCTION(name) .globl name; .type name, %function; .p2align 4; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

  .text

#if defined(__x86_64__)

#define PUSH(r) pushq r; .cfi_adjust_cfa_offset 8; .cfi_rel_offset r, 0
#define POP(r) popq r; .cfi_adjust_cfa_offset -8; .cfi_restore r

// From the stack pointer up: MXCSR, the x87 control word, a byte that is 1 if the context is new,
// and then r15, r14, r13, r12, rbx, rbp, rip. Loading the controls is quicker than comparing them.
FUNCTION(weft_context_switch)
  PUSH(%rbp)
  PUSH(%rbx)
  PUSH(%r12)
  PUSH(%r13)
  PUSH(%r14)
  PUSH(%r15)
  pushq $0
  .cfi_adjust_cfa_offset 8
  stmxcsr (%rsp)
  fnstcw 4(%rsp)
  movq %rsp, (%rdi)
.Lresume:
  movq %rsi, %rsp
  ldmxcsr (%rsp)
  fldcw 4(%rsp)
  cmpb $0, 6(%rsp)
  jne .Lenter
  .cfi_remember_state
  addq $8, %rsp
  .cfi_adjust_cfa_offset -8
  POP(%r15)
  POP(%r14)
  POP(%r13)
  POP(%r12)
  POP(%rbx)
  POP(%rbp)
  ret
.Lenter:
  .cfi_restore_state
  movq 32(%rsp), %r12
  movq 40(%rsp), %rbx
  xorl %ebp, %ebp
  addq $64, %rsp
  .cfi_undefined %rip
  jmp .Lfirst_resume
END(weft_context_switch)

FUNCTION(weft_context_make)
  andq $-16, %rdi
  leaq -80(%rdi), %rax
  stmxcsr (%rax)
  fnstcw 4(%rax)
  movb $1, 6(%rax)
  movq %rsi, 32(%rax)  // r12
  movq %rdx, 40(%rax)  // rbx
  movq $0, 48(%rax)    // rbp ends the chain of frame pointers.
  leaq .Lfirst_resume(%rip), %rcx
  movq %rcx, 56(%rax)
  ret
END(weft_context_make)

FUNCTION(weft_context_root)
  .cfi_undefined %rip  // Unwinders stop here.
  nop                  // They look up the byte before a return address.
.Lfirst_resume:
  movq %rbx, %rdi
  callq *%r12
  movq %rax, %rsi
  jmp .Lresume
END(weft_context_root)

FUNCTION(weft_context_inspect)
  PUSH(%rbx)
  .cfi_remember_state
  movq %rdi, %rbx
  .cfi_def_cfa %rbx, 64
  .cfi_offset %rbp, -16
  .cfi_offset %rbx, -24
  .cfi_offset %r12, -32
  .cfi_offset %r13, -40
  .cfi_offset %r14, -48
  .cfi_offset %r15, -56
  movq %rdx, %rdi
  callq *%rsi
  nop
  .cfi_restore_state
  POP(%rbx)
  ret
END(weft_context_inspect)

#elif defined(__aarch64__)

#define SAVE(a, b, at) stp a, b, [sp, at]; .cfi_rel_offset a, at; .cfi_rel_offset b, at + 8
#define LOAD(a, b, at) ldp a, b, [sp, at]; .cfi_restore a; .cfi_restore b

// From the stack pointer up: x19 to x30, d8 to d15, FPCR.
FUNCTION(weft_context_switch)
  sub sp, sp, 176
  .cfi_adjust_cfa_offset 176
  SAVE(x19, x20, 0)
  SAVE(x21, x22, 16)
  SAVE(x23, x24, 32)
  SAVE(x25, x26, 48)
  SAVE(x27, x28, 64)
  SAVE(x29, x30, 80)
  SAVE(d8, d9, 96)
  SAVE(d10, d11, 112)
  SAVE(d12, d13, 128)
  SAVE(d14, d15, 144)
  mrs x9, fpcr
  str x9, [sp, 160]

  mov x10, sp
  str x10, [x0]
.Lresume:
  mov sp, x1

  ldr x10, [sp, 160]
  cmp x9, x10
  b.eq 1f
  msr fpcr, x10
1:
  LOAD(x19, x20, 0)
  LOAD(x21, x22, 16)
  LOAD(x23, x24, 32)
  LOAD(x25, x26, 48)
  LOAD(x27, x28, 64)
  LOAD(x29, x30, 80)
  LOAD(d8, d9, 96)
  LOAD(d10, d11, 112)
  LOAD(d12, d13, 128)
  LOAD(d14, d15, 144)
  add sp, sp, 176
  .cfi_adjust_cfa_offset -176
  ret
END(weft_context_switch)

FUNCTION(weft_context_make)
  and x0, x0, -16
  sub x0, x0, 176
  stp x1, x2, [x0]  // x19, x20
  adr x9, .Lfirst_resume
  stp xzr, x9, [x0, 80]  // x29 ends the chain of frame pointers.
  mrs x9, fpcr
  str x9, [x0, 160]
  ret
END(weft_context_make)

FUNCTION(weft_context_root)
  .cfi_undefined x30  // Unwinders stop here.
  nop                 // They look up the instruction before a return address.
.Lfirst_resume:
  mov x0, x20
  blr x19
  mov x1, x0
  mrs x9, fpcr
  b .Lresume
END(weft_context_root)

FUNCTION(weft_context_inspect)
  sub sp, sp, 16
  .cfi_adjust_cfa_offset 16
  SAVE(x19, x30, 0)
  .cfi_remember_state
  mov x19, x0
  .cfi_def_cfa x19, 176
  .irp n, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30
  .cfi_offset x\n, (\n - 19) * 8 - 176
  .endr
  mov x0, x2
  blr x1
  nop
  .cfi_restore_state
  LOAD(x19, x30, 0)
  add sp, sp, 16
  .cfi_adjust_cfa_offset -16
  ret
END(weft_context_inspect)

#else
#error "Weft's fibers run on x86-64 and AArch64."
#endif

  .section .note.GNU-stack, "", %progbits
