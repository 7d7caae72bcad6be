"""The stated limits of size and nesting. Each is checked before the memory for the job is taken."""

from dataclasses import dataclass

from linkwise.errors import LimitError


@dataclass(frozen=True)
class Limit:
    what: str
    most: int
    remedy: str

    def check(self, amount: float, cause: str = "") -> None:
        if amount > self.most:
            where = f" ({cause})" if cause else ""
            raise LimitError(f"{amount:,.0f} {self.what}{where} is past the limit of {self.most:,}. {self.remedy}")


FORMULA_LENGTH = Limit("characters in a formula", 100_000, "Use '.' to stand for all the other columns.")
NESTING = Limit("levels of nesting", 50, "Compute the inner part as a column first.")
TERMS = Limit("terms", 10_000, "Ask for interactions of a lower order.")
TERM_PRODUCTS = Limit("products of terms while expanding a formula", 1_000_000, "Write the interactions out.")
COEFFICIENTS = Limit(
    "coefficients", 10_000, "Drop a column that identifies rows, or make it a random effect, (1 | id), in lw.glmm."
)
DEGREE = Limit("as a polynomial's degree", 25, "Use a spline, ns(x, df), or a smooth, s(x), in lw.gam.")
BASIS = Limit("basis functions in one term", 2_000, "Ask for fewer with df= or k=.")
RANDOM_COLUMNS = Limit("effects in one random term", 30, "For a factor, write (1 | group/factor) in its place.")
CROSSED_EFFECTS = Limit(
    "random effects crossed with the largest grouping factor", 10_000, "Drop or coarsen one of the smaller factors."
)
QUADRATURE = Limit("quadrature points", 301, "Leave quadrature= out, and enough are chosen.")
JOINT_ROWS = Limit("rows in a simultaneous band for particular groups", 3_000, "Ask for a coarser grid.")
REPLICATES = Limit("simulations", 1_000_000, "Ask for fewer.")
CELLS = Limit("values in one result", 200_000_000, "Ask for fewer rows or values at a time.")
