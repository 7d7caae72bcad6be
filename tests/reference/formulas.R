# Model matrices from R. Run from the project's root: Rscript tests/reference/formulas.R
library(splines)
library(jsonlite)
set.seed(1)

n <- 24
shuffled <- function(values) sample(rep_len(values, n))
columns <- list(
  y = round(rnorm(n, 5), 2), x = round(runif(n, 1, 9), 2), z = round(rnorm(n), 2), w = round(rexp(n) + 0.1, 2),
  k = shuffled(c(1, 2, 10)), s = shuffled(0:6), a = shuffled(c("p", "q", "r")), b = shuffled(c("u", "v")),
  mixed = shuffled(c("beta", "Alpha", "Gamma", "delta")), dose = shuffled(c("low", "mid", "high")),
  flag = shuffled(c(TRUE, FALSE)), leaf.width = round(runif(n), 2), `leaf height` = round(runif(n), 2),
  `soil type` = shuffled(c("clay", "sand")), gappy = replace(round(rnorm(n), 2), c(3, 11), NA)
)
new_columns <- lapply(columns, function(values) values[c(2, 5, 7, 20)])
new_columns$x <- c(-1, 2.5, 6.25, 12)
new_columns$z <- c(0.3, -4, 3.5, 0)

as_table <- function(values) {
  table <- data.frame(values, check.names = FALSE)
  table$dose <- factor(table$dose, levels = c("low", "mid", "high", "unused"))
  table$mixed <- factor(table$mixed, levels = c("Alpha", "beta", "delta", "Gamma"))  # as an English locale sorts them
  table
}
training <- as_table(columns)
new <- as_table(new_columns)

# R's predict() treats new rows rightly in these.
predictable <- c(
  "y ~ 1", "y ~ x", "y ~ x + z", "y ~ z + x + z", "y ~ x - 1", "y ~ 0 + x", "y ~ -1 + x + 1", "y ~ x + 0 + z",
  "y ~ x - 0", "y ~ +x", "y ~ x + z - x", "y ~ x - z", "y ~ x + (z - x)", "y ~ x:z", "y ~ x * z", "y ~ x:x", "y ~ x^2",
  "y ~ x * z * w", "y ~ x:z + w", "y ~ z:x + x + z", "y ~ a", "y ~ a - 1", "y ~ x + a + b - 1", "y ~ a * b",
  "y ~ b * a", "y ~ a:b", "y ~ a:b - 1", "y ~ a + a:b", "y ~ b + a:b", "y ~ a * b - a", "y ~ a * b - 1", "y ~ a * x",
  "y ~ x:a", "y ~ x + x:a", "y ~ a + x:a", "y ~ x:a + x:b", "y ~ x:a + b - 1", "y ~ x:a:b", "y ~ a * b * x - a:b:x",
  "y ~ a/b", "y ~ a/x - 1", "y ~ b/a/x", "y ~ (x + b)/a", "y ~ b/(x + z)", "y ~ a + b %in% a", "y ~ x %in% a",
  "y ~ (x + z) %in% b", "y ~ (x + z + w)^2", "y ~ (x + z + w + b)^3", "y ~ (a + b + x)^2 - a:b", "y ~ (x + z):(w + b)",
  "y ~ (x + z) * (w + b)", "y ~ (x + b)**2", "y ~ mixed", "y ~ dose", "y ~ dose:x", "y ~ flag", "y ~ flag - 1",
  "y ~ flag * x", "y ~ leaf.width * b", "y ~ `leaf height` * `soil type`", "y ~ `x` + log(`leaf height`)",
  "y ~ gappy + a", "y ~ is.na(gappy)", "y ~ ifelse(is.na(gappy), 0, gappy)",
  "y ~ x + I(x^2)", "y ~ I(x^2) + I(x^3)", "y ~ I(x*z) + I(x/w) + I(x+z) + I(-w)", "y ~ I((x-5)^2):b",
  "y ~ I(2^-z) + I(-z^2)", "y ~ I(s %% 2) + I(s %/% 2)", "y ~ I(x * 1e-3) + I(z * 100000) + I(w + 0.50) + I(s + 1L)",
  "y ~ log(w) + sqrt(w) + exp(z) + abs(z)", "y ~ log(w, 2) + log(s + 1, base = 10) + log1p(w) + log10(k)",
  "y ~ sin(2 * pi * x / 12) + cos(2*pi*x/12)", "y ~ floor(x) + ceiling(z) + round(w) + sign(z) + trunc(z)",
  "y ~ pmin(x, 5) + pmax(z, 0, w)", "y ~ plogis(z) + qlogis(leaf.width / 2 + 0.1) + pnorm(z)",
  "y ~ I(x > 5)", "y ~ (x > 5) + (z <= 0)", "y ~ x > 5", "y ~ I(x > 3 & z < 0) + I(!flag | s == 2)",
  "y ~ I(a == 'p') + I(b != \"u\")", "y ~ I(a %in% c('p', 'r')) + I(s %in% 1:3)", "y ~ I((x - 5) * (x > 5))",
  "y ~ ifelse(z > 0, x, -x)", "y ~ ifelse(z > 0, 'up', 'down')", "y ~ as.numeric(flag) + as.integer(x)",
  "y ~ xor(flag, z > 0) + as.logical(s)", "y ~ as.character(k)",
  "y ~ factor(k)", "y ~ as.factor(k) * x", "y ~ factor(s > 2)", "y ~ factor(dose)", "y ~ factor(k / 4)",
  "y ~ factor(a, levels = c('r', 'p', 'q'))", "y ~ factor(k, c(10, 2, 1), c('ten', 'two', 'one'))",
  "y ~ relevel(dose, ref = 'high')", "y ~ relevel(factor(a), 'q') * b", "y ~ relevel(factor(k), ref = '10')",
  "y ~ relevel(dose, 2)", "y ~ interaction(a, b)", "y ~ cbind(x, z)", "y ~ cbind(x, square = x^2, z + 1)",
  "y ~ poly(x, 1)", "y ~ poly(x, 3)", "y ~ poly(x, degree = 2) * b", "y ~ poly(x, 2):poly(z, 2)",
  "y ~ poly(x, 3, raw = TRUE)", "y ~ poly(x, 2, raw = T):b", "y ~ poly(log(w), 2)",
  "y ~ poly(x, z, degree = 2)", "y ~ poly(x, z, degree = 2, raw = TRUE)",
  "y ~ ns(x, 1)", "y ~ ns(x, 3)", "y ~ ns(x, df = 4, intercept = TRUE) - 1", "y ~ ns(x, knots = c(3, 6))",
  "y ~ ns(x, df = 3, Boundary.knots = c(2, 8))", "y ~ splines::ns(z, 2):b", "y ~ ns(s, 4)",
  "y ~ bs(x)", "y ~ bs(x, df = 5)", "y ~ bs(x, degree = 1, knots = 5)", "y ~ bs(z, 4, degree = 2)",
  "y ~ bs(x, knots = seq(3, 7, by = 2), Boundary.knots = c(0, 10))",
  "y ~ scale(x)", "y ~ scale(x) * scale(z)", "y ~ scale(x, scale = FALSE)", "y ~ scale(x, center = FALSE)",
  "y ~ scale(x, center = 5, scale = 2)", "y ~ scale(log(w)):a",
  "y ~ cut(x, c(-Inf, 3, 6, Inf))", "y ~ cut(s, c(0, 2, 6), include.lowest = TRUE)",
  "y ~ cut(s, c(0, 3, 7), right = FALSE, labels = c('few', 'many'))", "y ~ cut(s, c(-1, 2, 4, 6), labels = FALSE)",
  "y ~ x + offset(z)", "y ~ offset(log(w)) + a + offset(z)", "log(y) ~ x", "y/6 ~ x", "I(y - z) ~ x + z",
  "cbind(s, 6 - s) ~ z + b", "y ~ y + x"
)
# R's predict() would learn these again from the new rows, so only the training rows are recorded.
relearnt <- c(
  "y ~ I(x - mean(x))", "y ~ I((x - mean(x)) / sd(x)) + I(z / max(z)) + I(w - min(w))", "y ~ I(x > median(x))",
  "y ~ I(x / sum(x)) + I(z / var(z))", "y ~ I(gappy - mean(gappy, na.rm = TRUE))", "y ~ I(scale(x)^2)",
  "y ~ poly(scale(x), 2)", "y ~ ns(scale(log(x)), 3)", "y ~ exp(scale(x - mean(z)))", "y ~ scale(poly(x, 1))",
  "y ~ bs(x, knots = quantile(x, c(0.3, 0.6)))", "y ~ ns(x, knots = median(x), Boundary.knots = range(x))",
  "y ~ cut(x, 3)", "y ~ cut(x, quantile(x), include.lowest = TRUE)", "y ~ cut(scale(x), 2):z",
  "y ~ cut(x, quantile(x, 0:3 / 3), include.lowest = TRUE)", "y ~ I(x / IQR(x)) + I(z / diff(range(z)))",
  "y ~ as.numeric(dose)", "y ~ as.numeric(factor(a))", "y ~ factor(k, labels = c('one', 'two', 'ten'))",
  "y ~ poly(as.numeric(cut(x, 4)), 2)", "y ~ x + offset(scale(z))"
)
dotted <- c("y ~ .", "y ~ . - x", "y ~ .^2", "y ~ . + I(x^2)", "y ~ x * .", "log(y) ~ . - 1", "y ~ .:x")

by_column <- function(matrix) unname(split(unname(matrix), col(matrix)))
case <- function(text, with_new, used = names(training)) {
  frame <- model.frame(as.formula(text), training[used], drop.unused.levels = TRUE)
  model <- terms(frame)
  matrix <- suppressWarnings(model.matrix(model, frame))
  result <- list(formula = unbox(text), names = colnames(matrix), columns = by_column(matrix))
  if (length(used) < ncol(training)) result$used <- used
  if (with_new) {
    model <- delete.response(model)
    rows <- suppressWarnings(model.frame(model, new, xlev = .getXlevels(terms(frame), frame)))
    result$new <- by_column(suppressWarnings(model.matrix(model, rows)))
  }
  result
}
cases <- c(
  lapply(setdiff(predictable, "y ~ y + x"), case, TRUE), list(case("y ~ y + x", FALSE)), lapply(relearnt, case, FALSE),
  lapply(dotted, case, TRUE, c("x", "y", "b", "leaf height"))
)
json <- toJSON(list(data = columns, new = new_columns, cases = cases), digits = I(12), na = "null")
writeLines(gsub('{"formula"', '\n{"formula"', json, fixed = TRUE), "tests/reference/formulas.json")
