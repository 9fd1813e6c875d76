// Lets the table generator ask LLVM what some bytes mean. Loaded with ctypes; see llvm.py.
//
// LLVM's decoder and printer crash on some bytes, so every question runs under a signal
// handler that turns a crash into "no answer".

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCCodeEmitter.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCDisassembler/MCDisassembler.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/MCTargetOptions.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/raw_ostream.h"
#include <csetjmp>
#include <csignal>

using namespace llvm;

namespace {

constexpr size_t InputBytes = 32;

struct Probe {
  const MCRegisterInfo *Registers;
  const MCInstrInfo *Instructions;
  const MCSubtargetInfo *Subtarget;
  const MCDisassembler *Disassembler;
  const MCCodeEmitter *Encoder;
};

std::string Answer;
sigjmp_buf Recovery;
volatile sig_atomic_t Asking = 0;

void recover(int Signal) {
  if (Asking)
    siglongjmp(Recovery, 1);
  signal(Signal, SIG_DFL);
  raise(Signal);
}

template <typename Question> const char *ask(Question Run) {
  Answer.clear();
  Asking = 1;
  if (sigsetjmp(Recovery, 0) == 0)
    Run();
  else
    Answer.clear();
  Asking = 0;
  return Answer.c_str();
}

} // namespace

extern "C" {

void catch_crashes() {
  struct sigaction Action = {};
  Action.sa_handler = recover;
  Action.sa_flags = SA_NODEFER;
  for (int Signal : {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGABRT})
    sigaction(Signal, &Action, nullptr);
}

Probe *probe_open(const char *Processor, const char *Features) {
  Triple Amdhsa("amdgcn-amd-amdhsa");
  std::string Error;
  const Target *Gpu = TargetRegistry::lookupTarget(Amdhsa, Error);
  auto *Registers = Gpu->createMCRegInfo(Amdhsa);
  auto *Subtarget = Gpu->createMCSubtargetInfo(Amdhsa, Processor, Features);
  auto *Syntax = Gpu->createMCAsmInfo(*Registers, Amdhsa, *new MCTargetOptions);
  auto *Context = new MCContext(Amdhsa, Syntax, Registers, Subtarget);
  auto *Instructions = Gpu->createMCInstrInfo();
  return new Probe{Registers, Instructions, Subtarget,
                   Gpu->createMCDisassembler(*Subtarget, *Context),
                   Gpu->createMCCodeEmitter(*Instructions, *Context)};
}

// "LENGTH OPCODE OPERAND...", where an operand is a register's name or #NUMBER.
const char *probe_decode(Probe *P, const uint8_t *Bytes) {
  return ask([&] {
    MCInst Inst;
    uint64_t Length;
    if (P->Disassembler->getInstruction(Inst, Length, {Bytes, InputBytes}, 0, nulls()) ==
        MCDisassembler::Fail)
      return;
    raw_string_ostream Out(Answer);
    Out << Length << ' ' << Inst.getOpcode();
    for (const MCOperand &Operand : Inst) {
      if (Operand.isReg() && Operand.getReg())
        Out << ' ' << P->Registers->getName(Operand.getReg());
      else
        Out << " #" << (Operand.isImm() ? Operand.getImm() : 0);
    }
  });
}

// "DEFINITIONS;TIED DEFINITIONS;IMPLICIT READS;IMPLICIT WRITES".
const char *probe_describe(Probe *P, unsigned Opcode) {
  return ask([&] {
    const MCInstrDesc &Desc = P->Instructions->get(Opcode);
    raw_string_ostream Out(Answer);
    Out << Desc.getNumDefs() << ';';
    for (unsigned I = 0; I < Desc.getNumOperands(); ++I)
      if (int Tied = Desc.getOperandConstraint(I, MCOI::TIED_TO); Tied >= 0)
        Out << Tied << ' ';
    for (auto Implicit : {Desc.implicit_uses(), Desc.implicit_defs()}) {
      Out << ';';
      for (MCPhysReg Register : Implicit)
        Out << P->Registers->getName(Register) << ' ';
    }
  });
}

unsigned probe_opcodes(Probe *P) { return P->Instructions->getNumOpcodes(); }

// The bytes, in hex, of some instruction with this opcode. It may be another processor's.
const char *probe_encode(Probe *P, unsigned Opcode) {
  return ask([&] {
    const MCInstrDesc &Desc = P->Instructions->get(Opcode);
    if (Desc.isPseudo())
      return;
    unsigned Mode = P->Subtarget->getHwMode(MCSubtargetInfo::HwMode_RegInfo);
    MCInst Inst;
    Inst.setOpcode(Opcode);
    for (const MCOperandInfo &Operand : Desc.operands()) {
      int Class = P->Instructions->getOpRegClassID(Operand, Mode);
      Inst.addOperand(Class < 0
                          ? MCOperand::createImm(0)
                          : MCOperand::createReg(P->Registers->getRegClass(Class).getRegister(0)));
    }
    SmallString<InputBytes> Bytes;
    SmallVector<MCFixup> Fixups;
    P->Encoder->encodeInstruction(Inst, Bytes, Fixups, *P->Subtarget);
    Answer = toHex(Bytes);
  });
}

// "LENGTH TEXT" from the LLVMDisasmInstruction of any LLVM release.
const char *probe_print(size_t (*Print)(void *, const uint8_t *, uint64_t, uint64_t, char *, size_t),
                        void *Context, const uint8_t *Bytes) {
  return ask([&] {
    char Text[512];
    if (size_t Length = Print(Context, Bytes, InputBytes, 0, Text, sizeof Text))
      Answer = std::to_string(Length) + ' ' + Text;
  });
}
}
