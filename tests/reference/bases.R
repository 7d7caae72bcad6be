# mgcv's fits at fixed smoothing parameters, on generated data. Run from the project root.
suppressMessages(library(mgcv))

# Evenly scattered values that the tests compute again, so that no data need be stored.
scatter <- function(n, root) (seq_len(n) * sqrt(root)) %% 1
make <- function(n) {
  d <- data.frame(x = scatter(n, 2)^2, z = 3 * scatter(n, 3)^1.5 - 1, w = scatter(n, 7)^1.2)
  d$tied <- floor(40 * d$x) / 4
  d$few <- floor(6 * d$w)^2
  d$y <- sin(5 * d$x) + d$z * d$w + d$x * d$z^2 + scatter(n, 11)
  d
}
new <- data.frame(x = c(-0.3, 0.1, 0.55, 1.4), z = c(0.2, -1.5, 1, 2.4), w = c(0.5, 0.9, -0.2, 0.3),
                  tied = c(-2, 1.1, 6, 12), few = c(-1, 2, 10, 30))

case <- function(term, n = 150, select = FALSE, knots = NULL) {
  data <- make(n)
  formula <- as.formula(paste("y ~", term))
  setup <- suppressWarnings(gam(formula, data = data, knots = knots, select = select, fit = FALSE))
  sp <- c(0.05, 0.7, 0.2, 2)[seq_along(setup$sp)]
  fit <- suppressWarnings(gam(formula, data = data, knots = knots, select = select, sp = if (length(sp)) sp,
                              method = "REML", scale = 1))
  at <- predict(fit, rbind(data[1:4, names(new)], new), se.fit = TRUE)
  list(term = term, n = n, select = select, knots = knots, sp = I(sp), fit = as.vector(at$fit),
       se = as.vector(at$se.fit), edf = sum(fit$edf), edf1 = sum(fit$edf1), reml = unname(fit$gcv.ubre),
       size = length(coef(fit)) - 1, ranks = I(as.numeric(fit$smooth[[1]]$rank)[seq_along(sp)]))
}

terms <- c(
  "s(x)", "s(tied)", "s(x, k=25)", "s(x, k=2)", "s(x, m=1)", "s(x, m=3)", "s(x, m=c(2,0))", "s(few, k=6)",
  "s(x, fx=TRUE)", "s(x, bs='ts')", "s(tied, bs='ts', m=3)", "s(x, z)", "s(x, z, m=3, k=20)", "s(x, z, bs='ts')",
  "s(x, z, w, k=30)", "s(x, z, w, m=2, k=20)", "s(tied, few, k=15)",
  "s(x, bs='cr')", "s(tied, bs='cr', k=2)", "s(x, bs='cs')", "s(z, bs='cs')", "s(x, bs='cc')", "s(tied, bs='cc', k=3)",
  "s(x, bs='ps')", "s(x, bs='ps', m=1)", "s(x, bs='ps', m=c(3,1), k=12)", "s(x, bs='ps', m=c(2,0))", "s(few, bs='ps')",
  "te(x, z)", "te(x)", "te(x, z, k=c(2,7))", "te(x, z, w, k=c(3,4,3))", "te(x, z, bs=c('tp','ps'))",
  "te(tied, z, bs=c('cc','ts'))", "te(x, z, w, d=c(2,1), k=c(10,4))", "te(x, z, fx=c(TRUE,FALSE))",
  "ti(x)", "ti(tied, z)", "ti(x, z, bs=c('tp','ps'))", "ti(x, z, bs=c('cc','ts'))", "ti(x, z, mc=c(TRUE,FALSE))",
  "ti(x, z, w, d=c(1,2), k=c(4,10))"
)
selected <- c("s(x)", "s(x, z)", "s(x, bs='cr')", "s(x, bs='cc')", "s(x, bs='ps')", "s(x, bs='ts')", "te(x, z)",
              "ti(x, z)", "te(x, z, bs=c('tp','cc'))")
cases <- c(
  lapply(terms, case),
  lapply(selected, case, select = TRUE),
  lapply(c("s(x)", "s(x, bs='cr')", "s(x, bs='cc')", "te(x, z)"), case, n = 5000),
  list(
    case("s(x)", n = 70000),
    case("s(x, z, k=12)", n = 2100),
    case("s(x, k=5)", knots = list(x = c(0, 0.1, 0.4, 0.6, 0.9))),
    case("s(x, k=5)", knots = list(x = (0:11 / 11)^2)),
    case("s(x, z, k=8)", knots = list(x = scatter(20, 5), z = 2 * scatter(20, 13))),
    case("s(x, bs='cr', k=5)", knots = list(x = c(0.1, 0.2, 0.4, 0.6, 0.9))),
    case("s(x, bs='cc')", knots = list(x = c(0, 1.2))),
    case("s(x, bs='cc', k=5)", knots = list(x = c(0.1, 0.2, 0.4, 0.6, 0.9))),
    case("s(x, bs='ps')", knots = list(x = c(-0.1, 1.1))),
    case("s(x, bs='ps', k=6)", knots = list(x = c(-1, -0.5, -0.2, 0, 0.3, 0.5, 1, 1.1, 1.5, 2))),
    case("te(x, z, bs=c('cc','cr'))", knots = list(x = c(0, 1)))
  )
)
lines <- vapply(cases, jsonlite::toJSON, "", auto_unbox = TRUE, digits = I(15), null = "null")
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), "tests/reference/bases.json")
