# Makes families.json: generated data, and what MASS, glmmTMB, mgcv, statmod, pscl and sandwich find in them.
# Run from this directory: Rscript families.R
suppressMessages({library(MASS); library(glmmTMB); library(mgcv); library(statmod); library(pscl); library(sandwich)})
set.seed(5)
n <- 150
d <- data.frame(x = round(rnorm(n), 2), z = round(runif(n), 2), g = sample(c("a", "b", "c"), n, TRUE),
                t = round(runif(n, 0.5, 2), 1), w = sample(1:3, n, TRUE), id = rep(1:30, 5), size = sample(3:25, n, TRUE))
eta <- 0.8 + 0.5 * d$x + 0.4 * (d$g == "b")
p <- plogis(eta - 1)
d$count <- rnbinom(n, mu = d$t * exp(eta), size = 1.8)
d$under <- rbinom(n, 30, plogis(0.3 * eta))
d$amount <- round(rTweedie(exp(eta), 1.4, 1.5), 4)
d$share <- round(rbeta(n, 9 * p, 9 * (1 - p)), 5)
d$hits <- rbinom(n, d$size, rbeta(n, 6 * p, 6 * (1 - p)))
d$zeros <- rnbinom(n, mu = d$t * exp(eta + 0.7), size = 4) * rbinom(n, 1, plogis(1.8 - 2 * d$z))

tight <- glm.control(epsilon = 1e-14, maxit = 200)
errors <- function(v) unname(sqrt(diag(v)))
root <- function(f, a, b) uniroot(f, c(a, b), tol = 1e-11)$root
cut <- qchisq(0.95, 1) / 2
mass <- function(m) list(coef = unname(coef(m)), se = errors(vcov(m)), loglik = c(logLik(m)), aic = AIC(m),
                         shape = m$theta, deviance = deviance(m))
# glmmTMB stops early, so Newton steps on its own objective finish the job.
polished <- function(objective, gradient, par, free = seq_along(par)) {
  for (i in 1:8) par[free] <- par[free] - solve(optimHess(par, objective, gradient)[free, free], gradient(par)[free])
  par
}
tmb <- function(formula, family, shape = exp, ...) {
  m <- glmmTMB(formula, d, family = family, ...)
  f <- m$obj$fn; g <- function(par) c(m$obj$gr(par))
  par <- polished(f, g, m$fit$par)
  se <- errors(solve(optimHess(par, f, g, control = list(ndeps = rep(1e-5, length(par))))))
  own <- names(par) %in% c("beta", "betazi")
  rise <- function(b) f(polished(f, g, replace(par, 2, b), -2)) - f(par) - cut
  list(coef = unname(par[own]), se = se[own], loglik = -c(f(par)), aic = 2 * (c(f(par)) + length(par)),
       shape = if (!all(own)) unname(shape(tail(par, 1))),
       x_profile = c(root(rise, par[2] - 2.6 * se[2], par[2]), root(rise, par[2], par[2] + 2.6 * se[2])))
}
out <- list()

m <- glm.nb(count ~ x + g + offset(log(t)), d, control = tight)
at_theta <- function(theta) c(logLik(glm(formula(m), negative.binomial(theta), d, control = tight)) - logLik(m)) + cut
at_slope <- function(b) c(logLik(glm.nb(count ~ g + offset(log(t) + b * x), cbind(d, b = b), control = tight)) - logLik(m)) + cut
out$negbin <- c(mass(m), list(
  null_deviance = deviance(glm(count ~ offset(log(t)), negative.binomial(m$theta), d, control = tight)),
  shape_se = m$SE.theta, shape_profile = c(root(at_theta, 0.3, m$theta), root(at_theta, m$theta, 30)),
  x_profile = c(root(at_slope, 0, coef(m)[2]), root(at_slope, coef(m)[2], 1)),
  HC1 = errors(vcovHC(m, "HC1")), HC3 = errors(vcovHC(m, "HC3")), clustered = errors(vcovCL(m, ~id, "HC1")),
  lr_g = 2 * c(logLik(m) - logLik(update(m, . ~ . - g))),
  lr_poisson = 2 * c(logLik(m) - logLik(glm(formula(m), poisson, d)))))
out$negbin_weights <- mass(glm.nb(count ~ x + g, d, weights = w, control = tight))
out$negbin_sqrt <- mass(glm.nb(count ~ z + g, d, link = sqrt, control = tight))
m <- glm(count ~ x + g, negative.binomial(2), d, control = tight)
out$negbin_fixed <- list(coef = unname(coef(m)), se = errors(vcov(m, dispersion = 1)), loglik = c(logLik(m)), deviance = deviance(m))

m <- glm(amount ~ x + g, statmod::tweedie(1.3, 0), d, weights = w, control = tight)
density <- function(phi) sum(mapply(function(y, mu, w) ldTweedie(y, mu, 1.3, phi / w)[1], d$amount, fitted(m), d$w))
out$tweedie_fixed <- list(coef = unname(coef(m)), se = errors(vcov(m)), deviance = deviance(m),
                          loglik = optimize(density, c(0.5, 9), maximum = TRUE, tol = 1e-9)$objective)
out$tweedie <- tmb(amount ~ x + g, glmmTMB::tweedie(), function(v) 1 + plogis(v))
out$genpois_over <- tmb(count ~ x + g, genpois())
out$genpois_under <- tmb(under ~ x + g, genpois())
out$beta <- tmb(share ~ x + g, beta_family())
out$beta_cloglog <- tmb(share ~ x + g, beta_family("cloglog"), weights = d$w)
m <- gam(share ~ x + g, betar(theta = 8), d, control = gam.control(epsilon = 1e-13))
out$beta_fixed <- list(coef = unname(coef(m)), loglik = c(logLik(m)))
out$betabinomial <- tmb(cbind(hits, size - hits) ~ x + g, betabinomial())

counts <- zeros ~ x + g + offset(log(t))
out$inflated_genpois <- tmb(counts, genpois(), ziformula = ~z)
out$hurdle_genpois <- tmb(counts, truncated_genpois(), ziformula = ~z)
for (name in c("poisson", "negbin")) {
  both <- zeros ~ x + g + offset(log(t)) | z
  extras <- function(m) list(fitted = unname(fitted(m))[1:8], pscl_loglik = c(logLik(m)))
  m <- zeroinfl(both, d, dist = name, reltol = 1e-15)
  out[[paste0("inflated_", name)]] <- c(tmb(counts, if (name == "poisson") poisson() else nbinom2(), ziformula = ~z), extras(m),
                                        if (name == "poisson") list(HC0 = errors(sandwich(m)), clustered = errors(vcovCL(m, d$id, "HC1"))))
  out[[paste0("hurdle_", name)]] <- c(tmb(counts, if (name == "poisson") truncated_poisson() else truncated_nbinom2(), ziformula = ~z),
                                      extras(hurdle(both, d, dist = name, reltol = 1e-15)))
}
out <- lapply(out, Filter, f = Negate(is.null))
jsonlite::write_json(list(data = as.list(d), fits = out), "families.json", digits = I(12), auto_unbox = TRUE)
