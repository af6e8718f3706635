"""The body of a function: scopes, labels, instructions and operands."""

from dataclasses import dataclass, field, replace

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.parse.lines import Lines
from cuda_clinic.emulator.parse.tokens import Tokens
from cuda_clinic.emulator.parse.variables import SPACES, read_head, read_variable

_WARP_SIZE = ptx.Immediate(32)


@dataclass
class _Scope:
    suffix: str
    start: int = 0
    names: dict[str, ptx.Register | ptx.Symbol] = field(default_factory=dict)
    # `%r<100>` is kept as {"%r": (100, type)}, and a register is made from it when first used.
    ranges: dict[str, tuple[int, str]] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)
    target_lists: list[str] = field(default_factory=list)


class BodyReader:
    def __init__(self, tokens: Tokens, function: ptx.Function, user_file: int) -> None:
        self._tokens = tokens
        self._function = function
        self._lines = Lines(user_file)
        self._scopes = [_Scope("")]
        self._scopes_opened = 0

    def read(self) -> None:
        """Fill in the function, from after its opening brace to the closing one."""
        for parameter in self._function.params + self._function.returns:
            if parameter.space == "reg":
                self._add_register(self._scopes[0], parameter.name, parameter.type)
        while self._scopes:
            self._statement()
        self._lines.fill_gaps(self._function)

    def _statement(self) -> None:
        tokens = self._tokens
        if tokens.next.startswith("."):
            self._directive()
        elif tokens.accept("{"):
            self._scopes_opened += 1
            self._scopes.append(_Scope(f"#{self._scopes_opened}", len(self._function.body)))
        elif tokens.accept("}"):
            self._close(self._scopes.pop())
        elif tokens.accept("@"):
            guard = self._operand()
            if not isinstance(guard, ptx.Register | ptx.Negated):
                raise tokens.error("a guard must be a declared predicate")
            self._instruction(tokens.take(), guard)
        elif not tokens.accept(";"):
            word = tokens.take()
            if tokens.accept(":"):
                self._label(word)
            else:
                self._instruction(word, None)

    def _directive(self) -> None:
        tokens = self._tokens
        if tokens.accept(".loc"):
            self._lines.read_loc(tokens)
        elif tokens.accept(".pragma"):
            tokens.skip_statement()
        elif "." + tokens.next.split(".")[1] in SPACES:
            head = read_head(tokens)
            declare = self._declare_register if head.space == "reg" else self._declare_variable
            tokens.until(";", lambda: declare(head))
        else:
            raise tokens.unexpected("a declaration or an instruction")

    def _declare_register(self, head: ptx.Variable) -> None:
        name = self._tokens.name()
        if self._tokens.accept("<"):
            self._scopes[-1].ranges[name] = (self._tokens.integer(), head.type)
            self._tokens.expect(">")
        else:
            self._add_register(self._scopes[-1], name, head.type)

    def _add_register(self, scope: _Scope, name: str, kind: str) -> ptx.Register:
        register = scope.names[name] = ptx.Register(name + scope.suffix)
        self._function.registers[register.name] = kind
        return register

    def _declare_variable(self, head: ptx.Variable) -> None:
        variable = read_variable(self._tokens, head)
        scope = self._scopes[-1]
        unique = variable.name + scope.suffix
        scope.names[variable.name] = ptx.Symbol(unique)
        self._function.variables[unique] = replace(variable, name=unique)

    def _label(self, name: str) -> None:
        tokens, scope = self._tokens, self._scopes[-1]
        if name in scope.labels:
            raise tokens.error(f"the label `{name}` is defined twice")
        scope.labels.add(name)
        if tokens.accept(".branchtargets"):
            self._function.branch_targets[name + scope.suffix] = tokens.until(";", tokens.name)
            scope.target_lists.append(name + scope.suffix)
        elif tokens.next in (".callprototype", ".calltargets"):
            tokens.skip_statement()
        else:
            self._function.labels[name + scope.suffix] = len(self._function.body)

    def _close(self, scope: _Scope) -> None:
        """A label may be used before it is defined, so its uses get their suffix only now."""
        if not scope.suffix:
            return
        self._scopes[-1].target_lists += scope.target_lists
        if not scope.labels:
            return
        unique = {label: label + scope.suffix for label in scope.labels}
        for instruction in self._function.body[scope.start :]:
            instruction.operands = tuple(
                ptx.Symbol(unique[operand.name])
                if isinstance(operand, ptx.Symbol) and operand.name in unique
                else operand
                for operand in instruction.operands
            )
        targets = self._function.branch_targets
        for name in scope.target_lists:
            targets[name] = tuple(unique.get(label, label) for label in targets[name])

    def _instruction(self, word: str, guard: ptx.Register | ptx.Negated | None) -> None:
        if not word[0].isalpha():
            raise self._tokens.error(f"expected an instruction, found `{word}`")
        opcode, *modifiers = word.split(".")
        while self._tokens.next.startswith("."):
            modifiers += self._tokens.take().split(".")[1:]
        operands = self._tokens.until(";", self._operand)
        if opcode == "call":
            operands = self._call_operands(operands)
        self._function.body.append(ptx.Instruction(opcode, tuple(modifiers), operands, guard, *self._lines.current))

    def _call_operands(self, operands: tuple[ptx.Operand, ...]) -> tuple[ptx.Operand, ...]:
        nothing = ptx.OperandList(())
        match operands if operands and isinstance(operands[0], ptx.OperandList) else (nothing, *operands):
            case (results, ptx.Symbol() | ptx.Register() as target, ptx.OperandList() as arguments, *_):
                return results, target, arguments
            case (results, ptx.Symbol() | ptx.Register() as target, *_):
                return results, target, nothing
        raise self._tokens.error("a call needs a function")

    def _operand(self) -> ptx.Operand:
        tokens = self._tokens
        if tokens.next[:1] != "%":
            if tokens.at_literal():
                return tokens.literal()
            if tokens.accept("["):
                return self._address()
            if tokens.accept("("):
                return ptx.OperandList(tokens.until(")", self._operand))
            if tokens.accept("!"):
                return self._negated()
        operand = ptx.Vector(tokens.until("}", self._operand)) if tokens.accept("{") else self._named()
        return ptx.Pair(operand, self._named()) if tokens.accept("|") else operand

    def _negated(self) -> ptx.Negated:
        register = self._named()
        if not isinstance(register, ptx.Register):
            raise self._tokens.error("only a declared predicate can be negated")
        return ptx.Negated(register)

    def _address(self) -> ptx.Address | ptx.OperandList:
        tokens = self._tokens
        base = self._operand()
        if tokens.accept(","):
            return ptx.OperandList((base, *tokens.until("]", self._operand)))
        offset = tokens.offset()
        tokens.expect("]")
        match base:
            case ptx.Register():
                return ptx.Address(base, offset)
            case ptx.Symbol():
                return ptx.Address(ptx.Symbol(base.name), base.offset + offset)
            case ptx.Immediate(kind="int"):
                return ptx.Address(None, base.value + offset)
        raise tokens.error("an address must start with a declared register, a variable or an integer")

    def _named(self) -> ptx.Operand:
        tokens = self._tokens
        name, _, part = tokens.next.partition(".")
        declared = self._find(name)
        if isinstance(declared, ptx.Register):
            if part:
                raise tokens.error(f"selecting a part of a register, as in `{tokens.next}`, is not supported")
            tokens.take()
            return declared
        if declared is None and name.startswith("%"):
            return ptx.Special(tokens.take())
        if tokens.accept("_"):
            return ptx.Sink()
        if tokens.accept("WARP_SZ"):
            return _WARP_SIZE
        tokens.name()
        return ptx.Symbol(declared.name if declared else name, tokens.offset())

    def _find(self, name: str) -> ptx.Register | ptx.Symbol | None:
        for scope in reversed(self._scopes):
            if name in scope.names:
                return scope.names[name]
            for prefix, (count, kind) in scope.ranges.items():
                if name.startswith(prefix) and name[len(prefix) :].isdecimal() and int(name[len(prefix) :]) < count:
                    return self._add_register(scope, name, kind)
        return None
