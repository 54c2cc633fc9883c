"""Seeded random structured kernels, each with a plain Python version of what one thread does."""

import random

WORD = 0xFFFFFFFF
VARIABLES = 8
CELLS = 4  # a thread's own words of global memory
TABLE = 256  # words that all threads read
ARITHMETIC = {
    "add.u32": lambda a, b: a + b,
    "sub.u32": lambda a, b: a - b,
    "mul.lo.u32": lambda a, b: a * b,
    "and.b32": lambda a, b: a & b,
    "or.b32": lambda a, b: a | b,
    "xor.b32": lambda a, b: a ^ b,
    "min.u32": min,
    "shl.b32": lambda a, b: a << b if b < 32 else 0,
    "shr.u32": lambda a, b: a >> b,
    "shr.s32": lambda a, b: signed(a) >> min(b, 31),
}
CONSTANTS = [0, 1, 2, 3, 4, 5, 7, 8, 15, 16, 31, 32, 33, 0x7FFFFFF0, 0xFFFFFFF0, WORD]


def signed(word):
    return word - (word >> 31 << 32)


class Exit(Exception):
    pass


class Break(Exception):
    pass


class Thread:
    def __init__(self, values, table):
        self.values, self.table, self.cells, self.wide = values, table, [0] * CELLS, [0, 0]


class RandomKernel:
    """Each method emits PTX and returns a function that does the same to a `Thread`."""

    def __init__(self, seed):
        self.random, self.lines, self.labels, self.loops = random.Random(seed), [], 0, []
        self.body = self.sequence(depth=0, length=14)
        results = "\n".join(f"st.global.u32 [%out+{4 * (CELLS + i)}], %v{i};" for i in range(VARIABLES))
        self.ptx = f"""
            .version 8.0
            .target sm_80
            .address_size 64
            .func (.param .b32 result) scramble(.param .b32 x) {{
                .reg .b32 %r<2>; .reg .pred %p;
                ld.param.b32 %r0, [x]; and.b32 %r1, %r0, 1; setp.eq.u32 %p, %r1, 0; @%p bra even;
                mad.lo.u32 %r0, %r0, 3, 1; st.param.b32 [result], %r0; ret;
                even: shr.u32 %r0, %r0, 1; st.param.b32 [result], %r0; ret;
            }}
            .visible .entry k(.param .u64 table, .param .u64 out, .param .u32 n) {{
                .reg .b32 %v<{VARIABLES}>, %t<2>, %count<8>; .reg .b64 %table, %out, %a, %w<2>; .reg .pred %p;
                ld.param.u64 %table, [table]; ld.param.u64 %out, [out];
                mov.u32 %v0, %tid.x; mov.u32 %v1, %tid.y; mov.u32 %v2, %ctaid.x; ld.param.u32 %v3, [n];
                mov.u32 %t0, %ntid.x; mov.u32 %t1, %ntid.y; mad.lo.u32 %v4, %v2, %t1, %v1;
                mad.lo.u32 %v4, %v4, %t0, %v0; mov.u32 %v5, %laneid; mov.u32 %v6, 6;
                mad.wide.u32 %out, %v4, {4 * self.words}, %out;
                {chr(10).join(self.lines)}
                {results}
                st.global.v2.u64 [%out+{4 * (CELLS + VARIABLES)}], {{%w0, %w1}};
            }}"""

    words = CELLS + VARIABLES + 4

    def expected(self, blocks, block, n, table):
        rows = []
        for number in range(blocks * block[0] * block[1]):
            index, place = divmod(number, block[0] * block[1])
            thread = Thread([place % block[0], place // block[0], index, n, number, place % 32, 6, 0], table)
            try:
                self.body(thread)
                halves = [half for wide in thread.wide for half in (wide & WORD, wide >> 32 & WORD)]
                rows.append(thread.cells + thread.values + halves)
            except Exit:
                rows.append(thread.cells + [0] * (VARIABLES + 4))
        return rows

    def emit(self, text):
        self.lines.append(text)

    def label(self):
        self.labels += 1
        return f"L{self.labels}"

    def variable(self):
        return self.random.randrange(VARIABLES)

    def operand(self):
        if self.random.random() < 0.6:
            number = self.random.choice(CONSTANTS)
            return str(number), lambda thread: number
        index = self.variable()
        return f"%v{index}", lambda thread: thread.values[index]

    def condition(self):
        index, mask = self.variable(), self.random.choice([1, 3, 7, 24, 63])
        limit = self.random.randint(1, mask)
        self.emit(f"and.b32 %t0, %v{index}, {mask}; setp.lt.u32 %p, %t0, {limit};")
        return lambda thread: thread.values[index] & mask < limit

    def sequence(self, depth, length):
        kinds = [self.arithmetic] * 6 + [self.guarded, self.load, self.store, self.widen, self.widen, self.call]
        kinds += [self.branch, self.branch, self.loop] * (depth < 3) + [self.leave] * (depth > 0)
        kinds += [self.synchronise] * (2 if depth == 0 else 1)
        statements = [self.random.choice(kinds)(depth) for _ in range(length)]
        return lambda thread: [statement(thread) for statement in statements]

    def arithmetic(self, depth, guard=""):
        name, to, (text, read) = self.random.choice(list(ARITHMETIC)), self.variable(), self.operand()
        source = self.random.choice([to, self.variable()])
        self.emit(f"{guard} {name} %v{to}, %v{source}, {text};")
        return lambda t: t.values.__setitem__(to, ARITHMETIC[name](t.values[source], read(t)) & WORD)

    def guarded(self, depth):
        holds, statement = self.condition(), self.random.choice([self.arithmetic, self.load, self.store])(depth, "@%p")
        return lambda thread: holds(thread) and statement(thread)

    def load(self, depth, guard=""):
        to, index, shift = self.variable(), self.variable(), self.random.randrange(4)
        self.emit(f"and.b32 %t0, %v{index}, {TABLE // 2 - 1}; mad.wide.u32 %a, %t0, 4, %table;")
        self.emit(f"{guard} ld.global.u32 %v{to}, [%a+{4 * shift}];")
        return lambda t: t.values.__setitem__(to, t.table[t.values[index] % (TABLE // 2) + shift])

    def store(self, depth, guard=""):
        cell, index = self.random.randrange(CELLS), self.variable()
        self.emit(f"{guard} st.global.u32 [%out+{4 * cell}], %v{index};")
        return lambda thread: thread.cells.__setitem__(cell, thread.values[index])

    def widen(self, depth):
        to, index, kind = self.random.randrange(2), self.variable(), self.random.choice("su")
        offset, adds = self.random.choice(CONSTANTS), self.random.random() < 0.5
        self.emit(
            f"add.u32 %t0, %v{index}, {offset}; mad.wide.{kind}32 %w{to}, %t0, 4, {f'%w{1 - to}' if adds else 0};"
        )
        extend = signed if kind == "s" else int
        return lambda t: t.wide.__setitem__(to, extend(t.values[index] + offset & WORD) * 4 + adds * t.wide[1 - to])

    def call(self, depth):
        to, index = self.variable(), self.variable()
        self.emit(
            f"{{ .param .b32 x, y; st.param.b32 [x], %v{index}; call (y), scramble, (x); ld.param.b32 %v{to}, [y]; }}"
        )
        return lambda t: t.values.__setitem__(to, (x * 3 + 1 if (x := t.values[index]) & 1 else x >> 1) & WORD)

    def synchronise(self, depth):
        self.emit("bar.sync 0;" if depth == 0 else "activemask.b32 %t0; bar.warp.sync %t0;")
        return lambda thread: None

    def branch(self, depth):
        holds, otherwise, end = self.condition(), self.label(), self.label()
        self.emit(f"@!%p bra {otherwise};")
        first = self.sequence(depth + 1, self.random.randint(1, 4))
        self.emit(f"bra {end}; {otherwise}:")
        second = self.sequence(depth + 1, self.random.randint(0, 3))
        self.emit(f"{end}:")
        return lambda thread: (first if holds(thread) else second)(thread)

    def loop(self, depth):
        index, top, end = self.variable(), self.label(), self.label()
        self.emit(f"and.b32 %count{depth}, %v{index}, 3; {top}:")
        self.loops.append(end)
        body = self.sequence(depth + 1, self.random.randint(1, 5))
        self.loops.pop()
        self.emit(f"sub.s32 %count{depth}, %count{depth}, 1; setp.ge.s32 %p, %count{depth}, 0; @%p bra {top}; {end}:")

        def run(thread):
            try:
                for _ in range(thread.values[index] % 4 + 1):
                    body(thread)
            except Break:
                return

        return run

    def leave(self, depth):
        holds, breaks = self.condition(), bool(self.loops) and self.random.random() < 0.8
        self.emit(
            f"@%p bra {self.loops[-1]};"
            if breaks
            else self.random.choice(["@%p ret;", f"@!%p bra {(end := self.label())}; ret; {end}:"])
        )

        def run(thread):
            if holds(thread):
                raise Break if breaks else Exit

        return run
