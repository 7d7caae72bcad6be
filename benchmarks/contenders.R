# How R does each task, measured as in measure.py. Usage: Rscript contenders.R CONTENDER TASK FORMULA FAMILY
# The working directory holds the columns, and gets result.json.
arguments <- commandArgs(trailingOnly = TRUE)
contender <- arguments[1]
formula <- as.formula(arguments[3])
family <- switch(arguments[4], binomial = binomial(), poisson = poisson())
threads <- as.integer(Sys.getenv("BENCHMARK_CORES"))

package <- switch(contender, R = "stats", bam = "mgcv", contender)
if (!suppressMessages(require(package, character.only = TRUE, quietly = TRUE))) {
  writeLines('{"note": "not installed"}', "result.json")
  quit()
}

files <- list.files(pattern = "\\.f8$")
table <- data.frame(lapply(setNames(files, sub("\\.f8$", "", files)), function(file) {
  values <- readBin(file, "double", file.size(file) / 8)
  if (startsWith(file, "g")) factor(values) else values
}))

wald <- function(estimates, covariance) list(estimates, sqrt(diag(as.matrix(covariance))))
curve <- function(fit, table) {
  sqrt(diag(vcov(fit)))
  function() list(predict(fit, head(table, 200)), NULL)
}

run <- switch(paste(contender, arguments[2]),
  "R glm" = function(table) with(list(fit = glm(formula, family, table)), wald(coef(fit), vcov(fit))),
  "R profiles" = function(table) list(suppressMessages(confint(glm(formula, family, table))), NULL),
  "R bootstrap" = function(table) {
    set.seed(1)
    fit <- glm(formula, family, table)
    x <- model.matrix(fit)
    draws <- replicate(2000, glm.fit(x, rbinom(nrow(x), 1, fit$fitted.values), family = family, start = coef(fit))$coefficients)
    list(t(apply(draws, 1, quantile, c(0.025, 0.975))), NULL)
  },
  "MASS glm" = function(table) with(list(fit = glm.nb(formula, table)), wald(coef(fit), vcov(fit))),
  "fixest glm" = function(table) {
    absorbed <- y ~ x0 + x1 + x2 + x3 + x4 | g0 + g1 + g2 + g3
    fit <- fepois(absorbed, table, offset = ~log_years, vcov = "iid", nthreads = threads, notes = FALSE)
    list(c(NA, coef(fit)), c(NA, se(fit)))
  },
  "mgcv gam" = function(table) curve(gam(formula, family, table, method = "REML"), table),
  "bam gam" = function(table) curve(bam(formula, family, table, discrete = TRUE, nthreads = threads), table),
  "glmmTMB laplace" = function(table) {
    fit <- glmmTMB(formula, table, family, control = glmmTMBControl(parallel = threads))
    wald(fixef(fit)$cond, vcov(fit)$cond)
  },
  "glmmTMB zero" = function(table) {
    fit <- glmmTMB(formula, table, nbinom2, ziformula = ~x0, control = glmmTMBControl(parallel = threads))
    list(c(fixef(fit)$cond, fixef(fit)$zi), sqrt(c(diag(vcov(fit)$cond), diag(vcov(fit)$zi))))
  },
  "lme4 laplace" = function(table) with(list(fit = glmer(formula, table, family)), wald(fixef(fit), vcov(fit)))
)

status_bytes <- function(field) {
  1024 * as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE)))
}
is_linux <- file.exists("/proc/self/clear_refs")

invisible(try(run(head(table, 2000)), silent = TRUE))
invisible(gc())
if (is_linux) {
  cat("5", file = "/proc/self/clear_refs")
  before <- status_bytes("VmRSS")
}
times <- c()
while (sum(times) < 10 && (length(times) < 3 || sum(times) < 1)) {
  started <- Sys.time()
  answer <- run(table)
  times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
  if (length(times) == 1) memory <- if (is_linux) status_bytes("VmHWM") - before else "null"
}
if (is.function(answer)) answer <- answer()

numbers <- function(values) paste(sub("NA", "NaN", sprintf("%.17g", as.numeric(values))), collapse = ", ")
writeLines(sprintf(
  '{"seconds": %s, "memory": %s, "values": [%s], "errors": [%s], "version": "%s"}',
  numbers(median(times)), memory, numbers(answer[[1]]), numbers(answer[[2]]), packageVersion(package)
), "result.json")
