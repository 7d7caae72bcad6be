# Writes diagnostics.json: Rscript diagnostics.R, from this directory.
suppressMessages({library(jsonlite); library(mgcv); library(statmod); library(MASS); library(pscl); library(lme4)})
set.seed(5)
n <- 40
d <- data.frame(x = round(rnorm(n), 2), g = rep(c("a", "b", "c", "d", "e"), 8), w = round(runif(n, 0.5, 3), 1), m = sample(4:12, n, TRUE))
mu <- exp(1 + 0.5 * d$x)
d$count <- rnbinom(n, mu = mu, size = 3)
d$amount <- round(rgamma(n, 4, 4 / mu), 3)
d$s <- rbinom(n, d$m, plogis(d$x))
d$w0 <- replace(d$w, c(3, 17), 0)
d$sparse <- d$count * rbinom(n, 1, 0.7)
d$level <- round(d$x + rep(rnorm(5), 8) + rnorm(n), 2)
tight <- glm.control(epsilon = 1e-14, maxit = 200)

described <- function(fit, kept = rep(TRUE, n)) {
  spread <- function(values) replace(numeric(n), kept, values)
  kinds <- c("deviance", "pearson", "response", "working")
  c(sapply(kinds, function(kind) unname(residuals(fit, kind)), simplify = FALSE),
    list(leverage = spread(hatvalues(fit)), cooks = spread(suppressWarnings(cooks.distance(fit)))))
}
case <- function(formula, family, link, weights = NULL) {
  d$given <- if (is.null(weights)) 1 else d[[weights]]
  fit <- glm(as.formula(formula), get(family)(link), d, weights = given, control = tight)
  list(formula = formula, family = family, link = link, weights = weights, expect = described(fit, d$given > 0))
}
gamma <- glm(amount ~ x, Gamma("log"), d, control = tight)
linear <- lm(amount ~ x + g, d, weights = w)
smooth <- gam(count ~ s(x, k = 6), poisson, d, method = "REML")
mixed <- lmer(level ~ x + (1 | g), d)
write_json(list(
  data = d,
  cases = list(
    case("count ~ x + g", "poisson", "log"), case("count ~ x", "quasipoisson", "log", "w"),
    case("cbind(s, m - s) ~ x", "binomial", "probit"), case("amount ~ x", "Gamma", "log", "w0"),
    case("amount ~ x + g", "gaussian", "identity", "w0"), case("amount ~ x", "inverse.gaussian", "log")),
  negative_binomial = described(glm.nb(count ~ x, d, control = glm.control(1e-12, 200))),
  gamma_quantile = unname(qresiduals(gamma)),
  linear = unname(predict(linear, d[1:5, ], interval = "prediction", weights = d$w[1:5], level = 0.9)),
  smooth = list(leverage = smooth$hat, cooks = unname(cooks.distance(smooth))),
  mixed = list(leverage = unname(hatvalues(mixed)), response = unname(residuals(mixed))),
  zeros = lapply(list(inflated = zeroinfl, hurdle = hurdle), function(fitter) {
    fit <- fitter(sparse ~ x | 1, d, reltol = 1e-14)
    list(pearson = unname(residuals(fit, "pearson")), first_row = unname(predict(fit, d[1:2, ], type = "prob", at = 0:5)[1, ]))
  })
), "diagnostics.json", dataframe = "columns", auto_unbox = TRUE, digits = I(10), null = "null")
