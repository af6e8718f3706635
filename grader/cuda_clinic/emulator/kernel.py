"""A kernel of a loaded module, and what its code says about every launch of it."""

from functools import cached_property

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.addresses import round_up
from cuda_clinic.emulator.flow.idioms import is_atomic, is_block_scoped, is_volatile, loop_facts
from cuda_clinic.emulator.flow.values import Flow
from cuda_clinic.emulator.loading import LoadedCode
from cuda_clinic.emulator.naming import source_name
from cuda_clinic.emulator.resources import Resources, live_words
from cuda_clinic.emulator.storage import Region

# Cooperative groups keep scratch data in shared memory that the driver sets aside. This register holds its address.
RESERVED_SHARED = Region(1024, 1024, 0, "%reserved_smem_offset_1")
MOST_REGISTERS = 255  # for one thread


class Kernel:
    def __init__(self, module: LoadedCode, function: ptx.Function) -> None:
        self.module = module
        self.function = function
        self.name = function.name
        self.parameter_sizes = tuple(parameter.size for parameter in function.params)
        self.seconds = 0.0  # that its finished launches have taken
        self.seconds_a_thread = 0.0  # in the latest of them that was checked whole

    @cached_property
    def mentions(self) -> set[str]:
        """Every name that the kernel, or anything that it can reach, refers to."""
        return {self.name} | self._reached_from(self.name)

    def _reached_from(self, start: str) -> set[str]:
        module = self.module
        pending, seen = [start], set[str]()
        while pending:
            name = pending.pop()
            variable = module.tree.variables.get(name)
            found = {link.symbol for link in variable.relocations} if variable else module.mentions.get(name, set())
            pending += found - seen
            seen |= found
        return seen

    @cached_property
    def instructions(self) -> list[ptx.Instruction]:
        functions = self.module.tree.functions
        return [instruction for name in functions if name in self.mentions for instruction in functions[name].body]

    @cached_property
    def may_wait(self) -> bool:
        """Whether a thread may wait in a loop for what another block does."""
        if not any(is_atomic(each) or is_volatile(each) for each in self.instructions):
            return False
        return any(loop_facts(flow, node.repeats).polls for flow in self._flows for node in flow.nodes if node.repeats)

    @property
    def _flows(self) -> list[Flow]:
        return [self.module.flow(name) for name in self.module.tree.functions if name in self.mentions]

    @cached_property
    def recursive_functions(self) -> set[str]:
        """Those that it reaches and that may call themselves. The driver cannot know how much stack they need."""
        functions = self.mentions & self.module.tree.functions.keys()
        return {name for name in functions if name in self._reached_from(name)}

    @property
    def is_recursive(self) -> bool:
        return bool(self.recursive_functions)

    def resources(self) -> Resources | None:
        """As on a real GPU; None when the assembler cannot be asked. The first call for a module compiles it again."""
        report, variables = self.module.assembled, self.module.variables.values()
        if self.name not in report.registers:
            return None
        constant = sum(each.nbytes for each in variables if each.origin == "constant")
        return Resources(report.registers[self.name], report.frames.get(self.name, 0), constant)

    def may_need_more_than(self, registers: int) -> bool:
        """A quick and generous guess, which saves asking for the `resources` of a small kernel."""
        return min(self._register_guess, MOST_REGISTERS) > registers

    @cached_property
    def _register_guess(self) -> int:
        """The assembler keeps more values than the PTX does, as it moves loads early and expands divisions."""
        return 2 * live_words(self._flows) + 32

    @cached_property
    def narrowest_stores(self) -> dict[str, int]:
        """For global and shared memory, the fewest bytes that any instruction changes at once."""
        widths: dict[str, int] = {}
        for each in self.instructions:
            if each.opcode in ("st", "atom", "red") and not {"param", "local"} & set(each.modifiers):
                named = {modifier.partition("::")[0] for modifier in each.modifiers} & {"global", "shared"}
                count = next((int(modifier[1]) for modifier in each.modifiers if modifier in ("v2", "v4", "v8")), 1)
                width = count * ptx.TYPE_SIZES.get(each.modifiers[-1], 1)
                widths.update({space: min(width, widths.get(space, 16)) for space in named or ("global", "shared")})
            elif each.opcode in ("cp", "mbarrier"):
                widths["shared"] = min(4, widths.get("shared", 16))
        return widths

    @cached_property
    def has_block_atomics(self) -> bool:
        return any(is_block_scoped(each) for each in self.instructions if each.opcode in ("atom", "red", "st"))

    @cached_property
    def has_exchanges(self) -> bool:
        return any(each.opcode == "atom" and "exch" in each.modifiers for each in self.instructions)

    @cached_property
    def has_other_addresses(self) -> bool:
        """Whether it may get the address of an allocation from anywhere but its arguments."""
        return any(map(_may_make_address, self.instructions))

    @cached_property
    def copies_asynchronously(self) -> bool:
        return any(each.opcode == "cp" for each in self.instructions)

    @cached_property
    def store_bases(self) -> set[tuple[str, int]] | None:
        """The variables, and places in parameters, that give global stores their pointers. None if there are others."""
        flow = self.module.flow(self.name)
        functions = (self.module.tree.functions.get(name) for name in self.mentions - {self.name})
        if any(_may_write_global(each) for function in filter(None, functions) for each in function.body):
            return None
        bases: set[tuple[str, int]] = set()
        for site in flow.sites:
            if _may_write_global(site.instruction):
                names, loads = flow.pointer_sources(site)
                found = [(name, 0) for name in names if name in self.module.variables]
                for load in loads:
                    if (place := flow.parameter_read(load)) is None:
                        return None
                    found += [(place[0], place[1] + 8 * number) for number in range(len(flow.writes[load]))]
                if not found:
                    return None
                bases.update(found)
        return bases

    @cached_property
    def _specials(self) -> set[str]:
        return {
            operand.name for each in self.instructions for operand in each.operands if isinstance(operand, ptx.Special)
        }

    @property
    def syncs_grid(self) -> bool:
        return "%envreg1" in self._specials

    @property
    def static_shared(self) -> int:
        return max((region.offset + region.nbytes for region in self._static_regions), default=0)

    @cached_property
    def _static_regions(self) -> list[Region]:
        regions, offset = [], 0
        for name, variable in self.module.shared.items():
            if name in self.mentions and not variable.extern:
                offset = round_up(offset, variable.align)
                regions.append(Region(self.module.address(name) or 0, variable.size, offset, source_name(name)))
                offset += variable.size
        return regions

    def shared_regions(self, dynamic_bytes: int) -> tuple[list[Region], Region | None]:
        """One block's shared variables, and which of them is the dynamic array."""
        regions, offset = [], 0
        reserved = [RESERVED_SHARED] if RESERVED_SHARED.name in self._specials else []
        # Spread out, so that any aligned address is aligned in storage too.
        for region in (*self._static_regions, *reserved):
            regions.append(Region(region.address, region.nbytes, offset, region.name))
            offset += round_up(region.nbytes, 16)
        names = [name for name, variable in self.module.shared.items() if variable.extern and name in self.mentions]
        if not names:
            return regions, None
        dynamic = Region(self.module.address(names[0]) or 0, dynamic_bytes, offset, source_name(names[0]))
        return [*regions, dynamic], dynamic


def _may_make_address(instruction: ptx.Instruction) -> bool:
    """By loading 64 bits, by joining smaller values, or from a constant."""
    operands = instruction.operands
    constants = [each.value for each in operands if isinstance(each, ptx.Immediate)]
    constants += [each.offset for each in operands if isinstance(each, ptx.Address)]
    if any(1 << 40 <= constant < 1 << 48 for constant in constants):
        return True
    if "param" in instruction.modifiers or not {"b64", "u64", "s64", "b128"} & set(instruction.modifiers):
        return False
    return instruction.opcode in ("ld", "ldu", "atom", "bfi", "or") or any(isinstance(o, ptx.Vector) for o in operands)


def _may_write_global(instruction: ptx.Instruction) -> bool:
    elsewhere = any(modifier.startswith(("param", "local", "shared")) for modifier in instruction.modifiers)
    return instruction.opcode in ("st", "atom", "red") and not elsewhere
