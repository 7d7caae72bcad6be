# Makes glm.json: generated data, and R's answers for them. Run from this directory: Rscript glm.R
suppressMessages({library(jsonlite); library(car); library(sandwich); library(emmeans); library(marginaleffects)})
set.seed(20)
n <- 90
d <- data.frame(
  x = round(runif(n, 1, 3), 3), z = round(rnorm(n), 3),
  a = sample(c("p", "q", "r"), n, TRUE, c(.5, .3, .2)), b = sample(c("u", "v"), n, TRUE, c(.6, .4)),
  site = sample(1:12, n, TRUE), w = sample(1:4, n, TRUE), years = round(runif(n, .5, 2), 2), trials = sample(8:20, n, TRUE)
)
p <- plogis(-1.4 + .4 * d$x + .15 * d$z + .3 * (d$a == "q"))
d$hits <- rbinom(n, d$trials, p)
d$share <- d$hits / d$trials
d$event <- rbinom(n, 1, plogis(-2 + d$x + .6 * d$z - .8 * (d$b == "v")))
d$count <- rpois(n, d$years * exp(1.2 + .4 * d$x + .3 * (d$a == "r") - .2 * (d$b == "v")))
d$size <- round(rgamma(n, 30, 30 / p), 4)
d$rare <- rpois(n, p)

tight <- glm.control(epsilon = 1e-15, maxit = 500)
# glm() takes its standard errors from the step before the last, so it is restarted at its own answer.
fit <- function(formula, family, ..., data = d, start = NULL) {
  arguments <- list(formula, family = family, data = data, control = tight, ...)
  m <- suppressWarnings(do.call(glm, c(arguments, list(start = start))))
  for (again in 1:25) m <- suppressWarnings(do.call(glm, c(arguments, list(start = replace(coef(m), is.na(coef(m)), 0)))))
  m
}

families <- list(
  gaussian = "size", binomial = "cbind(hits, trials - hits)", quasibinomial = "cbind(hits, trials - hits)",
  poisson = "rare", quasipoisson = "rare", Gamma = "size", inverse.gaussian = "size"
)
links <- c("identity", "log", "logit", "probit", "cloglog", "cauchit", "inverse", "1/mu^2", "sqrt")
pairs <- list()
for (name in names(families)) for (link in links) {
  formula <- paste(families[[name]], "~ x + b")
  family <- get(name)(link = make.link(link))
  m <- try(fit(as.formula(formula), family, weights = d$w, start = c(family$linkfun(.37), 0, 0)), silent = TRUE)
  if (inherits(m, "try-error") || !m$converged || m$boundary) next
  pairs[[length(pairs) + 1]] <- list(
    family = name, link = link, formula = formula, coef = coef(m), se = sqrt(diag(vcov(m))), deviance = deviance(m),
    null_deviance = m$null.deviance, aic = AIC(m), dispersion = summary(m)$dispersion, p_value = coef(summary(m))[, 4]
  )
}

# Exact profile limits: the roots of the deviance of a refit with the coefficient as an offset.
limits <- function(m, level = .95) {
  X <- model.matrix(m); phi <- summary(m)$dispersion
  cut <- if (family(m)$family %in% c("binomial", "poisson")) qchisq(level, 1) else qf(level, 1, m$df.residual)
  base <- if (is.null(m$offset)) 0 else m$offset
  t(sapply(seq_along(coef(m)), function(j) {
    rise <- function(value) {
      start <- coef(m)[-j] + vcov(m)[-j, j] / vcov(m)[j, j] * (value - coef(m)[j])
      held <- suppressWarnings(glm.fit(X[, -j, drop = FALSE], m$y, m$prior.weights, start = start,
        offset = base + X[, j] * value, family = family(m), control = tight))
      (held$deviance - deviance(m)) / phi - cut
    }
    sapply(c(-1, 1), function(side) uniroot(rise, sort(coef(m)[j] + side * c(0, 3.2) * sqrt(vcov(m)[j, j])), tol = 1e-13)$root)
  }))
}

models <- list(
  logistic = list("event ~ x + z + b", "binomial", "logit"),
  cloglog = list("event ~ x + z + b", "binomial", "cloglog"),
  rates = list("count ~ x + a * b + offset(log(years))", "poisson", "log"),
  quasi = list("count ~ a * x + b", "quasipoisson", "log"),
  gamma = list("size ~ x + a + z", "Gamma", "inverse"),
  three_way = list("size ~ a * b * x", "gaussian", "identity"),
  nested = list("count ~ a / b + z", "poisson", "log")
)
described <- lapply(models, function(spec) {
  family <- get(spec[[2]])(link = spec[[3]]); formula <- as.formula(spec[[1]])
  m <- fit(formula, family)
  used <- intersect(c("a", "b"), all.vars(formula))
  summed <- fit(formula, family, contrasts = setNames(as.list(rep("contr.sum", length(used))), used))
  known <- spec[[2]] %in% c("binomial", "poisson")
  by_term <- function(table, statistic) {
    rows <- !rownames(table) %in% c("NULL", "Residuals", "(Intercept)")
    list(term = I(rownames(table)[rows]), df = I(table$Df[rows]), value = I(table[[statistic]][rows]))
  }
  list(
    formula = spec[[1]], family = spec[[2]], link = spec[[3]], profile = limits(m),
    anova = list(
      lr_1 = by_term(anova(m), "Deviance"), score_1 = by_term(anova(m, test = "Rao"), "Rao"),
      lr_2 = by_term(Anova(m, 2, test.statistic = "LR"), "LR Chisq"), wald_2 = by_term(Anova(m, 2, test.statistic = "Wald"), "Chisq"),
      lr_3 = by_term(Anova(summed, 3, test.statistic = "LR"), "LR Chisq"),
      wald_3 = by_term(Anova(summed, 3, test.statistic = "Wald"), "Chisq")
    ),
    robust = lapply(setNames(nm = paste0("HC", 0:3)), function(type) sqrt(diag(vcovHC(m, type = type)))),
    clustered = sqrt(diag(vcovCL(m, cluster = d$site, type = "HC1")))
  )
})

rates <- fit(count ~ x + a * b + offset(log(years)), poisson())
logistic <- fit(event ~ x + z + a * b, binomial())
linear <- fit(size ~ x + a + b, gaussian())
columns <- function(table, ...) unname(as.list(as.data.frame(table)[c(...)]))
options(marginaleffects_numDeriv = NULL)
effects <- list(
  rate_means = columns(summary(emmeans(rates, "a", type = "response")), "rate", "SE", "asymp.LCL", "asymp.UCL"),
  rate_means_at = columns(summary(emmeans(rates, ~ a * b, at = list(x = 2, years = 10), type = "response")), "rate", "SE"),
  rate_ratios = columns(summary(pairs(emmeans(rates, ~ a | b), reverse = TRUE, adjust = "none"), type = "response", infer = TRUE),
    "ratio", "SE", "asymp.LCL", "asymp.UCL", "p.value"),
  odds_ratios = columns(summary(contrast(emmeans(logistic, "a"), "trt.vs.ctrl", ref = 2, adjust = "holm"), type = "response"),
    "odds.ratio", "SE", "p.value"),
  risk_differences = columns(summary(pairs(regrid(emmeans(logistic, "a")), reverse = TRUE, adjust = "bonferroni"), infer = TRUE),
    "estimate", "SE", "asymp.LCL", "asymp.UCL", "p.value"),
  tukey = columns(summary(pairs(emmeans(linear, "a"), reverse = TRUE), infer = TRUE), "estimate", "SE", "lower.CL", "upper.CL", "p.value"),
  standardised = columns(avg_predictions(logistic, variables = list(a = c("p", "q", "r"))), "estimate", "std.error"),
  average_slopes = columns(avg_slopes(logistic, variables = "x", by = "b", eps = 1e-4, numderiv = "richardson"), "estimate", "std.error")
)
raw <- coef(summary(rates))[, 4]
adjusted <- lapply(c(holm = "holm", bonferroni = "bonferroni", bh = "BH"), function(method) p.adjust(raw, method))

write_json(list(data = d, pairs = pairs, models = described, effects = effects, adjusted = adjusted),
  "glm.json", dataframe = "columns", digits = I(12), auto_unbox = TRUE, na = "null")
