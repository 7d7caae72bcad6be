# Writes mixed.json: Rscript tests/reference/mixed.R
# Data: sleepstudy (Belenky et al. 2003), Pastes and Penicillin (Davies & Goldsmith 1972), cake (Cook 1938), cbpp
# (Lesnoff et al. 2004) and grouseticks (Elston et al. 2001) as lme4 ships them; Salamanders (Price et al. 2016) and Owls
# (Roulin & Bersier 2007) from glmmTMB; Oats (Yates 1935) from nlme; epil (Thall & Vail 1990) from MASS.
suppressMessages({library(lmerTest); library(glmmTMB); library(jsonlite)})
set.seed(7)

made <- data.frame(a = sample(30, 360, TRUE), b = sample(12, 360, TRUE), x = round(rnorm(360), 2), w = sample(4, 360, TRUE))
made$c <- (made$a - 1) %/% 3
eta <- with(made, 0.3 + (0.5 + 0.4 * rnorm(30)[a]) * x + 0.6 * rnorm(30)[a] + 0.5 * rnorm(12)[b] + 0.7 * rnorm(10)[c + 1])
made <- within(made, {
  normal <- round(eta + rnorm(360) / sqrt(w), 3)
  binary <- rbinom(360, 1, plogis(eta))
  amount <- signif(rgamma(360, 3, 3 / exp(eta / 2)), 4)
  share <- round(0.001 + 0.998 * rbeta(360, 12 * plogis(eta), 12 * plogis(-eta)), 4)
  hits <- rbinom(360, 10, rbeta(360, 6 * plogis(eta), 6 * plogis(-eta)))
  claims <- signif(rgamma(360, 2 * rpois(360, exp(eta / 3)), 2), 4)
})
data <- list(
  sleepstudy = lme4::sleepstudy, pastes = lme4::Pastes[1:3], penicillin = lme4::Penicillin, cbpp = lme4::cbpp,
  cake = lme4::cake[c("replicate", "recipe", "temp", "angle")], oats = as.data.frame(nlme::Oats),
  grouseticks = lme4::grouseticks[c("INDEX", "TICKS", "BROOD", "YEAR", "LOCATION", "HEIGHT")],
  salamanders = Salamanders[c("site", "mined", "spp", "count")],
  owls = Owls[c("Nest", "FoodTreatment", "SiblingNegotiation", "BroodSize")],
  epil = MASS::epil[c("y", "trt", "lbase", "period", "subject")], made = made
)
as_read <- function(column) if (is.factor(column)) as.character(column) else column
data <- lapply(data, function(frame) as.data.frame(lapply(frame, as_read)))

components <- function(covariances) {
  found <- list()
  for (at in seq_along(covariances)) {
    group <- sub("\\.[0-9]+$", "", names(covariances)[at])
    deviations <- attr(covariances[[at]], "stddev")
    effects <- sub("(Intercept)", "Intercept", names(deviations), fixed = TRUE)
    for (j in seq_along(effects)) {
      found[[sprintf("sd(%s | %s)", effects[j], group)]] <- deviations[[j]]
      for (i in seq_len(j - 1)) {
        correlation <- attr(covariances[[at]], "correlation")[i, j]
        if (correlation != 0) found[[sprintf("cor(%s, %s | %s)", effects[i], effects[j], group)]] <- correlation
      }
    }
  }
  found
}

tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
linear <- function(name, formula, reml = TRUE, weighted = FALSE) {
  frame <- data[[name]]
  frame$weight <- if (weighted) frame$w else 1
  fit <- do.call(lmer, list(as.formula(formula), frame, REML = reml, weights = frame$weight, control = tight))
  table <- coef(summary(fit))
  list(
    data = name, formula = formula, options = c(list(reml = reml), if (weighted) list(weights = "w")),
    coef = I(table[, 1]), se = I(table[, 2]), df = I(table[, 3]), loglik = c(logLik(fit)),
    auxiliary = c(components(VarCorr(fit)), `sd(residual)` = sigma(fit))
  )
}

polish <- glmmTMBControl(optCtrl = list(rel.tol = 1e-13, sing.tol = 1e-16, iter.max = 2000, eval.max = 2000))
laplace <- function(name, formula, family, ours, own = function(fit) list()) {
  fit <- suppressWarnings(glmmTMB(as.formula(formula), data[[name]], family = family, control = polish))
  table <- coef(summary(fit))$cond
  list(
    data = name, formula = formula, options = list(family = ours, link = family$link, quadrature = 1),
    coef = I(table[, 1]), se = I(table[, 2]), loglik = -fit$fit$objective, auxiliary = c(components(VarCorr(fit)$cond), own(fit))
  )
}
theta <- function(fit) list(theta = sigma(fit))

fits <- list(
  slopes = linear("sleepstudy", "Reaction ~ Days + (Days | Subject)"),
  slopes_ml = linear("sleepstudy", "Reaction ~ Days + (Days | Subject)", FALSE),
  uncorrelated = linear("sleepstudy", "Reaction ~ Days + (Days || Subject)"),
  nested = linear("pastes", "strength ~ 1 + (1 | batch/cask)"),
  crossed = linear("penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)"),
  interaction = linear("cake", "angle ~ recipe + temp + (1 | recipe:replicate)"),
  split_plot = linear("oats", "yield ~ nitro + Variety + (1 | Block/Variety)"),
  weighted = linear("made", "normal ~ x + (x | a) + (1 | b) + (1 | c)", weighted = TRUE),
  herds = laplace("cbpp", "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", binomial(), "binomial"),
  cloglog = laplace("cbpp", "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", binomial("cloglog"), "binomial"),
  three_nested = laplace("grouseticks", "TICKS ~ factor(YEAR) + I(HEIGHT/100) + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)", poisson(), "poisson"),
  poisson_slopes = laplace("epil", "y ~ lbase + trt + period + (period | subject)", poisson(), "poisson"),
  counts_crossed = laplace("salamanders", "count ~ mined + (1 | site) + (1 | spp)", nbinom2(), "negative_binomial", theta),
  offset = laplace("owls", "SiblingNegotiation ~ FoodTreatment + offset(log(BroodSize)) + (1 | Nest)", nbinom2(), "negative_binomial", theta),
  probit = laplace("made", "binary ~ x + (1 | a) + (1 | b)", binomial("probit"), "binomial"),
  gamma = laplace("made", "amount ~ x + (x | a) + (1 | b)", Gamma("log"), "gamma", function(fit) list(dispersion = sigma(fit)^2)),
  beta = laplace("made", "share ~ x + (x | a) + (1 | b) + (1 | c)", beta_family(), "beta"),
  beta_binomial = laplace("made", "cbind(hits, 10 - hits) ~ x + (1 | a)", betabinomial(), "beta_binomial"),
  tweedie = laplace("made", "claims ~ x + (1 | a)", tweedie(), "tweedie", function(fit) list(power = family_params(fit)[[1]])),
  log_normal = laplace("sleepstudy", "Reaction ~ Days + (1 | Subject)", gaussian("log"), "gaussian", function(fit) list(`sd(residual)` = sigma(fit)))
)

sleep <- lmer(Reaction ~ Days + (Days | Subject), data$sleepstudy, control = tight)
modes <- as.data.frame(ranef(sleep))
oats <- anova(lmer(yield ~ nitro + Variety + (1 | Block/Variety), data$oats[-c(3, 17, 40, 41, 66), ], control = tight), type = 2)
ticks <- glmmTMB(TICKS ~ factor(YEAR) + (1 | BROOD) + (1 | LOCATION), data$grouseticks, family = poisson, control = polish)
pairs <- data.frame(YEAR = "96", BROOD = c("501", "606", "727"), LOCATION = c("32", "3", "7"))
known <- predict(ticks, pairs, se.fit = TRUE, allow.new.levels = TRUE)
inference <- list(
  profile = unname(confint(profile(update(sleep, control = lmerControl()), alphamax = 0.03, delta = 0.25))),
  modes = list(level = as.character(modes$grp), estimate = modes$condval, std_error = modes$condsd),
  oats = list(statistic = oats$`F value`, df = oats$DenDF, p_value = oats$`Pr(>F)`),
  known = list(new = as.list(pairs), estimate = known$fit, std_error = known$se.fit)
)

here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
write_json(list(data = lapply(data, as.list), fits = fits, inference = inference), file.path(here, "mixed.json"), auto_unbox = TRUE, digits = 10)
