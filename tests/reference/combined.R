# Models whose parts combine. Run from this folder: Rscript combined.R
suppressMessages({library(glmmTMB); library(mgcv); library(nlme); library(jsonlite)})
set.seed(13)
n <- 360
d <- data.frame(x = round(runif(n, -1, 1), 3), z = round(rnorm(n), 3), f = rep(c("p", "q", "r"), length.out = n),
                a = rep(sprintf("a%02d", 1:24), each = 15), b = sprintf("b%d", sample(9, n, TRUE)))
effect <- function(g, sd) rnorm(length(unique(g)), 0, sd)[as.integer(factor(g))]
eta <- 0.6 * d$x + effect(d$a, 0.5) + effect(d$b, 0.4)
kept <- rbinom(n, 1, plogis(0.9 - 0.8 * d$z + effect(d$a, 0.9)))
mu <- exp(1.3 + eta + effect(d$a, 0.5) * d$z * 0.6)
p <- plogis(eta)
d$count <- kept * rpois(n, mu)
d$wide <- kept * rnbinom(n, mu = mu, size = exp(1 + 0.8 * d$x))
d$spread <- rnbinom(n, mu = mu, size = exp(0.7 + 0.8 * d$x))
d$normal <- round(2 * eta + effect(d$a, 0.6) * d$z + rnorm(n, 0, exp(0.5 * d$x + effect(d$b, 0.4))), 4)
d$curved <- round(sin(3 * d$x) + effect(d$a, 0.7) + effect(d$a, 0.5) * d$z + rnorm(n, 0, exp(-0.8 + cos(3 * d$x) / 2)), 4)
d$amount <- round(rgamma(n, shape <- exp(1 + 0.7 * d$z), shape / exp(eta)), 5) + 1e-5
d$share <- pmin(pmax(round(rbeta(n, p * exp(2 + d$x), (1 - p) * exp(2 + d$x)), 5), 1e-5), 1 - 1e-5)
d$hits <- rbinom(n, 12, rbeta(n, p * exp(1.5 + d$x), (1 - p) * exp(1.5 + d$x)))
d$cost <- round(rTweedie(exp(eta), 1.5, 1) * (runif(n) < plogis(3 - d$z)), 4)

tight <- glmmTMBControl(optCtrl = list(iter.max = 2000, eval.max = 2000, rel.tol = 1e-14, x.tol = 1e-12))
families <- list(gaussian = gaussian, poisson = poisson, negative_binomial = nbinom2, generalized_poisson = genpois,
                 gamma = function() Gamma("log"), beta = beta_family, beta_binomial = betabinomial, tweedie = tweedie)
truncated <- list(poisson = truncated_poisson, negative_binomial = truncated_nbinom2)
new <- d[c(1, 100, 200), ]

tmb <- function(formula, family, zero = NULL, dispersion = NULL, hurdle = FALSE) {
  fit <- suppressWarnings(glmmTMB(
    as.formula(formula), d, (if (hurdle) truncated else families)[[family]](), control = tight,
    ziformula = as.formula(if (is.null(zero)) "~ 0" else zero), dispformula = as.formula(if (is.null(dispersion)) "~ 1" else dispersion)))
  stopifnot(fit$sdr$pdHess)
  parts <- c("cond", if (!is.null(zero)) "zi", if (!is.null(dispersion)) "disp")
  options <- Filter(Negate(is.null), list(family = family, zero = zero, dispersion = dispersion, hurdle = if (hurdle) TRUE,
                                          link = if (family == "gamma") "log"))
  coef <- unlist(fixef(fit)[parts], use.names = FALSE)
  list(formula = formula, options = options, coef = coef, se = unname(sqrt(diag(vcov(fit, full = TRUE))))[seq_along(coef)],
       loglik = as.numeric(logLik(fit)), known = predict(fit, new, type = "response"))
}

likelihood <- list(
  tmb("count ~ x + (1 | a)", "poisson", "~ z"),
  tmb("count ~ x + (z | a) + (1 | b)", "poisson", "~ z + (1 | a)"),
  tmb("count ~ x", "poisson", "~ z + (1 | a)"),
  tmb("count ~ x + (1 | a)", "poisson", "~ z + (1 | a)", hurdle = TRUE),
  tmb("wide ~ x + f + (1 | a) + (1 | b)", "negative_binomial", "~ z"),
  tmb("wide ~ x + (1 | a)", "negative_binomial", "~ z", "~ x"),
  tmb("wide ~ x + (1 | a)", "negative_binomial", "~ z", "~ x", hurdle = TRUE),
  tmb("wide ~ x", "negative_binomial", "~ z", "~ x"),
  tmb("wide ~ x + (1 | a)", "generalized_poisson", "~ z"),
  tmb("spread ~ x + f", "negative_binomial", dispersion = "~ x + f"),
  tmb("spread ~ x + (1 | a)", "generalized_poisson", dispersion = "~ x"),
  tmb("normal ~ x + f", "gaussian", dispersion = "~ x + f"),
  tmb("normal ~ x + (z | a) + (1 | b)", "gaussian", dispersion = "~ x"),
  tmb("normal ~ x + (1 | a)", "gaussian", dispersion = "~ x + (1 | b)"),
  tmb("amount ~ x", "gamma", dispersion = "~ z"),
  tmb("amount ~ x + (1 | a)", "gamma", dispersion = "~ z"),
  tmb("share ~ x", "beta", dispersion = "~ x"),
  tmb("share ~ x + (1 | a)", "beta", dispersion = "~ x"),
  tmb("cbind(hits, 12 - hits) ~ x + (1 | a)", "beta_binomial", dispersion = "~ x"),
  tmb("cost ~ x", "tweedie", dispersion = "~ z"),
  tmb("cost ~ x + (1 | a)", "tweedie", dispersion = "~ z"))

exact <- lmeControl(maxIter = 500, msMaxIter = 500, tolerance = 1e-10, msTol = 1e-12, niterEM = 0, opt = "optim")
fit <- lme(normal ~ x + f, d, ~ 1 | a, weights = varExp(form = ~ x), control = exact)
restricted <- list(formula = "normal ~ x + f + (1 | a)", dispersion = "~ x", loglik = as.numeric(logLik(fit)),
                   coef = unname(c(fixef(fit), log(fit$sigma), coef(fit$modelStruct$varStruct))), se = unname(sqrt(diag(vcov(fit)))))

d[c("a", "f")] <- lapply(d[c("a", "f")], factor)
new <- d[c(1, 100, 200), ]
located <- function(formula, dispersion) {
  fit <- gam(list(as.formula(formula), as.formula(dispersion)), gaulss(b = 0), d, control = list(newton = list(conv.tol = 1e-9)))
  link <- predict(fit, new, se.fit = TRUE)
  list(formula = formula, dispersion = dispersion, link = unname(link$fit), se = unname(link$se.fit), edf = sum(fit$edf),
       smooth_edf = unname(summary(fit)$edf))
}
location_scale <- list(located("curved ~ s(x)", "~ s(x)"), located('curved ~ z + s(x) + s(a, bs = "re")', "~ f + s(x, k = 6)"))

fit <- gamm(curved ~ z + s(x), random = list(a = ~ z), data = d, method = "REML", control = exact)
link <- predict(fit$gam, new, se.fit = TRUE)
spread <- as.matrix(fit$lme$modelStruct$reStruct$a) * fit$lme$sigma^2
slopes <- list(formula = "curved ~ z + s(x) + (z | a)", link = as.numeric(link$fit), se = as.numeric(link$se.fit),
               components = unname(c(sqrt(diag(spread)), cov2cor(spread)[2], fit$lme$sigma)), known = unname(fitted(fit$lme)[c(1, 100, 200)]))

d[c("a", "f")] <- lapply(d[c("a", "f")], as.character)
write_json(list(data = as.list(d), likelihood = likelihood, restricted = restricted, location_scale = location_scale, slopes = slopes),
           "combined.json", digits = 10, auto_unbox = TRUE)
